#!/usr/bin/env bash
# The oldest runtimes that docs/install.md names are those that the binaries' symbols ask for.
set -euo pipefail

# The page speaks of what Debian 12 builds. Another system's libraries have other symbols.
if ! grep -qsx VERSION_CODENAME=bookworm /etc/os-release || [[ $(uname -m) != x86_64 ]] ||
  [[ $(ldd src/libstreampool.so) == *san.so* ]]; then
  echo '<testsuites><testsuite><testcase classname="platform" name="docs">' \
    '<skipped message="not a plain build on x86-64 Debian 12"/></testcase></testsuite></testsuites>' \
    >"$XML_OUTPUT_FILE"
  exit
fi

# Usage: newest PREFIX FILE...
newest() { objdump --private-headers "${@:2}" | grep -oP " $1_\K[0-9.]+$" | sort -V | tail -1; }

# Usage: expect_row NAME FILE...
expect_row() {
  local row
  row="| $1 | $(newest GLIBC "${@:2}") | \`GLIBCXX_$(newest GLIBCXX "${@:2}")\`"
  grep -F "$row" docs/install.md || {
    echo "docs/install.md has no row that starts with: $row" >&2
    exit 1
  }
}

expect_row 'The shared library' src/libstreampool.so
mapfile -t bundled < <(ldd src/cli/streampool | awk '/lib(benchmark|jemalloc)/ { print $3 }')
expect_row 'The command' src/cli/streampool "${bundled[@]}"
