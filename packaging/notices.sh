# shellcheck shell=bash
# The notices of third-party code, for the tarball, the .deb and the wheel.

# Debian's packages of the code that is compiled in, and of the libraries that are bundled.
readonly code_in_library=(libfmt-dev libze-dev nlohmann-json3-dev)
readonly code_in_command=(libcli11-dev libcsv-dev)
readonly code_bundled=(libbenchmark-dev libjemalloc-dev)

# Usage: print_notices WHERE PACKAGE...
print_notices() {
  local package
  for package in "${@:2}"; do
    printf '\n==== %s, in %s ====\n\n' "$(dpkg-query -W -f '${source:Package} ${Version}' "$package")" "$1"
    cat "/usr/share/doc/$package/copyright"
  done
}

# Usage: write_notices FOLDER
write_notices() {
  mkdir -p "$1"
  {
    echo "streampool holds code of the projects below, under their own terms."
    print_notices "the library and the command" "${code_in_library[@]}"
    print_notices "the command" "${code_in_command[@]}"
  } >"$1/copyright"
}

# Usage: add_bundled_notices FOLDER
add_bundled_notices() {
  local license
  print_notices lib/streampool "${code_bundled[@]}" >>"$1/copyright"
  # The notices point at these texts, which only Debian's family has in place.
  for license in Apache-2.0 LGPL-2.1; do
    install -D -m 644 -t "$1/common-licenses" "/usr/share/common-licenses/$license"
  done
}

# Usage: add_extension_notices FOLDER
add_extension_notices() {
  printf '\n==== %s, in the Python extension ====\n\n%s\n' \
    "Cython and DLPack" "Copyright their contributors, under the terms in common-licenses/Apache-2.0." \
    >>"$1/copyright"
}
