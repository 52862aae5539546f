#!/usr/bin/env bash
# Each public header compiles alone, with nothing but its siblings and the standard library.
set -euo pipefail

# A copy, so that no relative path leads back to the engine.
include=$TEST_TMPDIR/include
cp -RL src/include "$include"
[[ -f $include/streampool/streampool.hpp && -f $include/streampool/streampool.h ]]

# Usage: compile HEADER COMPILER FLAG...
compile() {
  # The declaration keeps a header of macros from being an empty file, which C forbids.
  printf '#include <streampool/%s>\nint declared(void);\n' "$1" |
    "${@:2}" -Wall -Wextra -Wpedantic -Werror -fsyntax-only -I "$include" -
}

# The adapters for other libraries are compiled by their own tests. With them out of the way, no
# other header can lean on one.
find "$include" -type f -exec grep -qE '^#include <(cuda|rmm|thrust|umf)[/_.]' {} ';' -delete
rm -r "$include"/streampool/sycl{,.hpp}

find "$include/streampool" -type f -printf '%P\n' | while read -r header; do
  echo "$header"
  compile "$header" g++ -x c++ -std=c++17
  [[ $header != *.h ]] || compile "$header" gcc -x c -std=c99
done

# Code with another layout of strings or vectors must not find the library's functions.
for flag in -D_GLIBCXX_USE_CXX11_ABI=0 -D_GLIBCXX_DEBUG; do
  printf '#include <streampool/device.hpp>\nstreampool::Device device(streampool::Backend::host);\n' |
    g++ "$flag" -I "$include" -x c++ -S -o - - |
    grep another_standard_library_layout >/dev/null
done

# The compiler would find a vendor's header that happens to be installed. Those of the standard
# library have no folder and no suffix, or are C's own few.
allowed='include ("streampool/[a-z_/]+\.h(pp)?"|<[a-z_]+>|<std(bool|def|int)\.h>)'
if grep -rE '^\s*#\s*include' "$include" | grep -vE "$allowed"; then
  echo "these are neither streampool's public headers nor the standard library's" >&2
  exit 1
fi
