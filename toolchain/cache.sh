# shellcheck shell=bash
# Part of ./dev: the cache of lint and of the tests, which all of a user's checkouts share.

: "${root:?this file is sourced by ./dev}"

# Empty for no cache.
cache=${DEV_CACHE-${XDG_CACHE_HOME:-$HOME/.cache}/streampool-ci}
[[ -z $cache ]] || cache=$(realpath -m -- "$cache")
readonly cache

digest() { sha256sum | cut -c-16; }

list_packages() {
  dpkg-query -W -f '${db:Status-Status} ${binary:Package} ${Version}\n' | grep '^installed'
}

# What a build reads and Bazel does not see: compilers, linkers, and the system's headers and libraries.
describe_compilers() (
  set +e
  list_packages | grep -E '^installed (bazel|binutils|clang|cpp|g\+\+|gcc|lld|llvm|\S+-dev[ :])'
  find -L /usr/local/include /usr/local/lib/lib* -type f -printf '%p %s %T@\n' | LC_ALL=C sort
  realpath /usr/bin/{cc,gcc,g++,ld}
  echo "${BAZEL:-} ${CC:-}"
) 2>/dev/null

# What a test may read and Bazel does not see. Parts of it are missing on most machines.
describe_machine() (
  set +e
  shopt -s nullglob
  local folders
  IFS=: read -ra folders <<<"${LD_LIBRARY_PATH:-}"
  list_packages
  /sbin/ldconfig --print-cache
  find -L /usr/local/{bin,lib} "${folders[@]}" -maxdepth 1 -type f -printf '%p %s\n' | LC_ALL=C sort
  list_gpus
  uname -srvm
  id -u
  nproc
  ulimit -a
  grep -E '^(model name|flags|Features|MemTotal)' /proc/{cpuinfo,meminfo} | LC_ALL=C sort -u
  cat /etc/os-release /proc/sys/vm/{max_map_count,overcommit_memory} \
    /proc/sys/kernel/yama/ptrace_scope /sys/kernel/mm/transparent_hugepage/{,shmem_}enabled \
    /sys/fs/cgroup/{memory.max,memory/memory.limit_in_bytes}
  cd "$root/toolchain/python/venv" || exit 0
  bin/python -VV
  printf '%s\n' lib/*/site-packages/*.dist-info
) 2>/dev/null

# The devices through which CUDA and Level Zero reach one, on Linux and under Windows.
list_gpus() { compgen -G '/dev/nvidia*' || compgen -G '/dev/dri/render*' || compgen -G /dev/dxg; }

# Prints Bazel's flag, for which each set of compilers has a folder. Only dpkg can tell them apart.
print_disk_cache_flag() {
  if [[ -n $cache ]] && has dpkg-query; then
    echo "--disk_cache=$cache/bazel-$(describe_compilers | digest)"
  else
    echo --disk_cache=
  fi
}

# Prints the flags of `bazel test`, one to a line. A pass holds only for a machine like this one,
# and never for one with a GPU, whose state no key could hold.
print_test_cache_flags() {
  print_disk_cache_flag
  echo "--test_env=MACHINE_DIGEST=$(describe_machine | digest)"
  if [[ -z $cache ]] || ! has dpkg-query || list_gpus >/dev/null; then echo --nocache_test_results; fi
}
