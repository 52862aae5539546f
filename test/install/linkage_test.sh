#!/usr/bin/env bash
# The libraries offer only their own names, and the shared one needs only the C and C++ runtimes.
set -euo pipefail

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
for name in streampool_version streampool_cuda_alloc 'streampool::Device::Device('; do
  grep -qF "$name" <<<"$exports" || complain "not exported: $name"
done
own='^((typeinfo|typeinfo name|vtable) for )?streampool(_|::)'
internal='^((typeinfo|typeinfo name|vtable) for )?streampool::(engine|cuda|custom|host|level_zero|sim)::'
if grep -vE "$own" <<<"$exports" || grep -E "$internal" <<<"$exports"; then
  complain "the names above are exported, but are not part of the API"
fi

diff <(echo "$exports") <(list_names src/libstreampool.a) ||
  complain "the static library's global names differ from the shared one's"

[[ $(list_entries SONAME) == "libstreampool.so.$major" ]] ||
  complain "the soname in src/BUILD is not that of version.h"

runtimes='^(lib(c|m|dl|pthread|gcc_s|stdc\+\+|asan|tsan|ubsan)|ld-linux.*)\.so'
if list_entries NEEDED | grep -vE "$runtimes"; then
  complain "the libraries above are needed at load time, but are not runtimes"
fi
exit "$status"
