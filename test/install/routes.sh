#!/usr/bin/env bash
# Usage: routes.sh [CASE...]
# Uses the packages from outside the checkout, by each route that docs/install.md gives. It runs
# ./dev and Bazel, so it cannot be one of Bazel's tests. Prints a line for each case, for ./dev test.
# shellcheck disable=SC2317  # The cases are called by name.
set -uo pipefail

root=$(realpath "$(dirname "$0")/../..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -R "$root/test/install/consumer" "$work"
readonly root work sources=$work/consumer moved=$work/moved/elsewhere unpacked=$work/deb/usr
# shellcheck source=packaging/install.sh
source "$root/packaging/install.sh"
# shellcheck source=toolchain/setup.sh
source "$root/toolchain/setup.sh"
# shellcheck source=toolchain/cache.sh
source "$root/toolchain/cache.sh"
# shellcheck source=toolchain/clang.sh
source "$root/toolchain/clang.sh"
version=$(print_version)

# Usage: expect_to_run shared|static PROGRAM
expect_to_run() {
  local linked=static
  [[ $("$2" && echo ok) == "$version xxx"$'\nok' ]]
  [[ $(objdump --private-headers "$2") != *" libstreampool.so.${version%%.*}"$'\n'* ]] || linked=shared
  [[ $linked == "$1" ]]
}

expect_to_replay() {
  cp "$root/bench/traces/resnet_prefetch.csv" trace.csv
  [[ $("$1" --version) == *"$version" ]]
  "$1" replay trace.csv --backend sim --json >report.json
  jq --exit-status '.peak_live_bytes > 0' report.json
}

packages_are_made() {
  "$root/dev" package packages
  tar -xf "packages/streampool-$version-linux-$(uname -m).tar.gz"
  mkdir "$work/moved"
  mv "streampool-$version" "$moved"
  dpkg -x packages/streampool_"$version"_*.deb "$work/deb"
  dpkg-deb --field packages/*.deb Depends >depends
  for package in libc6 libstdc++6 libbenchmark libjemalloc2; do grep -F "$package" depends; done
  grep -F '==== fmtlib' "$moved/share/doc/streampool/copyright"
  diff -r --exclude=BUILD "$root/src/include" "$unpacked/include"
}

install_gives_what_the_tarball_holds() {
  "$root/dev" install "a prefix"
  # The second time, over the first.
  "$root/dev" install "a prefix"
  diff <(cd "a prefix" && find bin include lib | sort) <(cd "$moved" && find bin include lib | sort)
  expect_to_replay "a prefix/bin/streampool"
}

tarball_with_pkg_config() {
  local flags linked
  export PKG_CONFIG_PATH=$moved/lib/pkgconfig
  pkg-config --exact-version="$version" streampool streampool_static
  read -ra flags < <(pkg-config --cflags streampool)
  cc -std=c99 "${flags[@]}" -c "$sources/main.c" -o c.o
  c++ -std=c++20 "${flags[@]}" -c "$sources/main.cpp" -o c++.o
  for linked in shared:streampool static:streampool_static; do
    read -ra flags < <(pkg-config --libs "${linked#*:}")
    cc c.o "${flags[@]}" -Wl,-rpath,"$(pkg-config --variable=libdir streampool)" -o c
    c++ c++.o "${flags[@]}" -Wl,-rpath,"$(pkg-config --variable=libdir streampool)" -o c++
    expect_to_run "${linked%:*}" ./c
    expect_to_run "${linked%:*}" ./c++
  done
}

# Usage: configure LANGUAGE SOURCE WANTED_VERSION
configure() {
  cmake -S "$sources" -B "$1" -DCMAKE_PREFIX_PATH="$unpacked" -DLANGUAGE="$1" -DSOURCE="$2" -DWANTED="$3"
}

deb_with_cmake() {
  local language wanted
  configure C main.c "${version%%.*}"
  configure CXX main.cpp "$version;EXACT"
  for language in C CXX; do
    cmake --build "$language"
    expect_to_run shared "$language/shared"
    expect_to_run static "$language/static"
  done
  for wanted in 0.9 "${version%.*}.999" "$((${version%%.*} + 1))"; do
    [[ $(configure C main.c "$wanted" 2>&1) == *'considered but not accepted'* ]]
  done
}

commands_replay_a_trace() {
  ln -s "$moved/bin/streampool" link
  expect_to_replay ./link
  expect_to_replay "$unpacked/bin/streampool"
  # The tarball's needs nothing of the machine but the runtimes.
  ldd "$moved/bin/streampool" >libraries
  diff /dev/null <(grep -vE "=> $moved/|lib(c|m|gcc_s|stdc\+\+)\.so|ld-linux|vdso" libraries)
}

# The examples check their own results. They run on the host where there is no GPU.
programs_of_the_first_release_run() {
  local release=8d15147 example
  if ! git -C "$root" cat-file -e "$release^{commit}"; then
    echo "the checkout lacks the history of an earlier release" >skipped
    return
  fi
  git -C "$root" archive "$release" src/include examples | tar -x
  cc -Isrc/include -c examples/*.c
  c++ -std=c++20 -Isrc/include -c examples/*.cpp
  for example in *.o; do
    c++ "$example" -L"$moved/lib" -lstreampool -Wl,-rpath,"$moved/lib" -o program
    ./program
  done
}

ctypes_leaves_malloc_alone() { python3 "$sources/load.py" "$moved/lib/libstreampool.so"; }

bazel_with_git_url() {
  local clang header linked source tree=external/streampool
  # The files as they are now, committed or not, and none that git ignores.
  git init --quiet origin
  git -C "$root" ls-files -z --cached --others --exclude-standard |
    tar -C "$root" --null --ignore-failed-read -cT - | tar -xC origin
  git -C origin add --all
  git -C origin -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm test

  mkdir project
  cp "$sources"/main.c* project
  cp "$sources/consumer.bazel" project/BUILD
  # Bazel's own needs are met offline, as in the checkout.
  sed "s|\"toolchain/offline|\"$root/toolchain/offline|; s/\"streampool\"/\"consumer\"/" \
    "$root/WORKSPACE" >project/WORKSPACE
  grep ^always "$root/.bazelrc" >project/.bazelrc
  cat >>project/WORKSPACE <<END
load("@bazel_tools//tools/build_defs/repo:git.bzl", "git_repository")
git_repository(name = "streampool", remote = "file://$PWD/origin", commit = "$(git -C origin rev-parse HEAD)")
load("@streampool//toolchain:dependencies.bzl", "streampool_dependencies")
streampool_dependencies()
END
  cd project
  need_clang
  cat >>.bazelrc <<END
startup --batch --output_base=$work/output_base
build --spawn_strategy=local --repo_env=CC=$clang --repo_env=CPLUS_INCLUDE_PATH=$any_checkout
END
  grep ^startup "$root/.bazelrc" >>.bazelrc
  export PIP_NO_INDEX=1 PIP_FIND_LINKS=$root/toolchain/cuda/13.0/wheel
  "${BAZEL:-bazel}" query @streampool//:streampool
  # This only saves time: the checkout's own build shows that the sources need no such help.
  header=$(cd "$work/output_base" && precompile_library "$tree/precompiled" "$tree" "$clang" \
    -std=c++20 -iquote "$tree" -isystem "$tree/src/include" -fPIC -fstack-protector \
    -fvisibility=hidden -fvisibility-inlines-hidden -w)
  "${BAZEL:-bazel}" build "$(print_disk_cache_flag)" --per_file_copt="external/.*@-include-pch,$header" //:all
  for linked in shared static; do
    for source in c cpp; do expect_to_run "$linked" "bazel-bin/${linked}_main_$source"; done
  done
}

(($# > 0)) || set -- packages_are_made install_gives_what_the_tarball_holds tarball_with_pkg_config \
  deb_with_cmake commands_replay_a_trace programs_of_the_first_release_run \
  ctypes_leaves_malloc_alone bazel_with_git_url
status=0
for case; do
  echo "routes: $case" >&2
  mkdir "$work/$case"
  # Not in a condition, where bash would ignore -e.
  (
    set -ex
    cd "$work/$case"
    "$case"
  ) &>"$work/log"
  # shellcheck disable=SC2181
  if (($? == 0)); then outcome=passed; else outcome=failed status=1 && cat "$work/log" >&2; fi
  reason=''
  [[ ! -f $work/$case/skipped ]] || outcome=skipped reason=$(<"$work/$case/skipped")
  printf 'test/install/routes.sh\t%s\t%s\t%s\n' "$outcome" "$case" "$reason"
done
# Bazel's folders are read-only.
chmod -R u+w "$work"
exit "$status"
