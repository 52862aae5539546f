#!/usr/bin/env bash
# The shared library exports only its own names, and needs only the C and C++ runtimes.
set -euo pipefail

library=src/libstreampool.so
status=0

exports=$(nm --dynamic --defined-only --demangle "$library" | cut -d ' ' -f 3-)
for name in streampool_cuda_alloc streampool_cuda_free 'streampool::Device::Device('; do
  grep -qF "$name" <<<"$exports" || {
    echo "not exported: $name" >&2
    status=1
  }
done
own='^((typeinfo|typeinfo name|vtable) for )?streampool(_|::)'
internal='^((typeinfo|typeinfo name|vtable) for )?streampool::(engine|cuda|host|sim)::'
if grep -vE "$own" <<<"$exports" || grep -E "$internal" <<<"$exports"; then
  echo "the names above are exported, but are not part of the API" >&2
  status=1
fi

needed=$(objdump --private-headers "$library" | awk '$1 == "NEEDED" { print $2 }')
runtimes='^(lib(c|m|dl|pthread|gcc_s|stdc\+\+|asan|tsan|ubsan)|ld-linux.*)\.so'
if grep -vE "$runtimes" <<<"$needed"; then
  echo "the libraries above are needed at load time, but are not runtimes" >&2
  status=1
fi
exit "$status"
