#!/usr/bin/env bash
# Usage: pack_wheel.sh SITE DIR, from the project's root
# Makes the wheel of a built //src/python:site, and prints its path.
set -euo pipefail

tools=$(dirname "$(realpath toolchain/python/venv/requirements.txt)")/bin
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

export STREAMPOOL_BUILT_SITE=$scratch/site PATH=$tools:$PATH
package=$STREAMPOOL_BUILT_SITE/streampool
cp -RL "$1" "$STREAMPOOL_BUILT_SITE"
chmod -R u+w "$STREAMPOOL_BUILT_SITE"
# As in an installation. auditwheel would rename them, and the host backend opens jemalloc by name.
ldd "$package/bin/streampool" | awk '$1 ~ /^lib(benchmark|jemalloc)\./ { print $3 }' |
  xargs --no-run-if-empty install -D -m 644 -t "$package/lib/streampool"
# shellcheck source=packaging/notices.sh
source packaging/notices.sh
write_notices "$package/notices"
add_bundled_notices "$package/notices"
add_extension_notices "$package/notices"

# auditwheel tags the wheel with the oldest system that it suits.
{
  python -m hatchling build --target wheel --directory "$scratch" &&
    python -m auditwheel repair --wheel-dir "$scratch/repaired" "$scratch"/*.whl
} &>"$scratch/log" || {
  cat "$scratch/log" >&2
  exit 1
}
wheel=$(basename "$scratch"/repaired/*.whl)
install -D -m 644 "$scratch/repaired/$wheel" "$2/$wheel"
echo "$2/$wheel"
