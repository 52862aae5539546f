#!/usr/bin/env bash
# The libraries offer only their own names, and the shared one needs only the C and C++ runtimes.
set -euo pipefail

export LC_ALL=C
library=src/libstreampool.so
major=$(sed -n 's/^#define STREAMPOOL_VERSION_MAJOR //p' src/include/streampool/version.h)
status=0

complain() {
  echo "$1" >&2
  status=1
}

list_names() {
  nm --defined-only --extern-only --demangle "$@" | sed -nE 's/^[0-9a-f]+ [^A] //p' | sort
}

list_entries() { objdump --private-headers "$library" | awk -v tag="$1" '$1 == tag { print $2 }'; }

versioned=$(list_names --dynamic "$library")
if grep -v "@@STREAMPOOL_$major\.[0-9]*$" <<<"$versioned"; then
  complain "the names above have no version of this major release"
fi

exports=$(cut -d @ -f 1 <<<"$versioned" | sort)
diff test/install/exports.txt <(uniq <<<"$exports") ||
  complain "the library's exports (>) differ from the API (<)"

diff <(echo "$exports") <(list_names src/libstreampool.a) ||
  complain "the static library's global names differ from the shared one's"

[[ $(list_entries SONAME) == "libstreampool.so.$major" ]] ||
  complain "the soname in src/BUILD is not that of version.h"

runtimes='^(lib(c|m|dl|pthread|gcc_s|stdc\+\+|asan|tsan|ubsan)|ld-linux.*)\.so'
if list_entries NEEDED | grep -vE "$runtimes"; then
  complain "the libraries above are needed at load time, but are not runtimes"
fi
exit "$status"
