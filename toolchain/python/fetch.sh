# shellcheck shell=bash
# Part of ./dev: a virtual environment with the tools that test the Python package and make its wheel.

need_python_tools() {
  local folder=${root:?}/toolchain/python
  # The copy marks a finished install, and the link breaks if the environment's Python has gone.
  [[ -x $folder/venv/bin/python ]] && cmp -s "$folder"/{,venv/}requirements.txt && return
  python3 -c 'import ensurepip' 2>/dev/null || need_packages ca-certificates python3-venv
  say "installing the Python package's tools"
  python3 -m venv --clear "$folder/venv"
  "$folder/venv/bin/python" -m pip install --quiet --disable-pip-version-check \
    --requirement "$folder/requirements.txt" >&2
  cp "$folder/requirements.txt" "$folder/venv"
}

need_python_tools
# shellcheck source=toolchain/python/extension_tools.sh
source "$root/toolchain/python/extension_tools.sh"
