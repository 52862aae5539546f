# shellcheck shell=bash
# Part of ./dev: lays out an installation, in which no file names the folder that holds it.

: "${root:?this file is sourced by ./dev}"

# What the static library needs beside it.
readonly runtime_flags='-lstdc++ -lm -ldl -lpthread'

print_version() {
  sed -nE 's/^#define STREAMPOOL_VERSION_(MAJOR|MINOR|PATCH) //p' \
    "$root/src/include/streampool/version.h" | paste -sd .
}

build_products() {
  set_up_build
  run_bazel build //src/cli:streampool //src:libstreampool.so //src:libstreampool.a
}

# Usage: fill_template NAME DESTINATION [SED_ARGUMENT...]
fill_template() {
  local version
  version=$(print_version)
  sed "${@:3}" -e "s/@VERSION@/$version/; s/@MAJOR@/${version%%.*}/; s/@RUNTIMES@/$runtime_flags/" \
    "$root/packaging/$1.in" | install -D -m 644 /dev/stdin "$2"
}

# Copies the libraries that only the command needs to where it looks first, so that it runs on a
# machine without them.
bundle_command_libraries() {
  ldd "$root/bazel-bin/src/cli/streampool" | awk '$1 ~ /^lib(benchmark|jemalloc)\./ { print $3 }' |
    xargs --no-run-if-empty install -D -m 644 -t "$1/lib/streampool"
}

copy_products() {
  local prefix=$1 version header
  version=$(print_version)
  install -D -m 755 -t "$prefix/bin" "$root/bazel-bin/src/cli/streampool"
  install -D -m 644 -t "$prefix/lib" "$root/bazel-bin/src/libstreampool.a"
  install -m 644 "$root/bazel-bin/src/libstreampool.so" "$prefix/lib/libstreampool.so.$version"
  ln -sfn "libstreampool.so.$version" "$prefix/lib/libstreampool.so.${version%%.*}"
  ln -sfn "libstreampool.so.${version%%.*}" "$prefix/lib/libstreampool.so"
  find "$root/src/include" -type f ! -name BUILD -printf '%P\n' | while read -r header; do
    install -D -m 644 "$root/src/include/$header" "$prefix/include/$header"
  done

  fill_template streampool.pc "$prefix/lib/pkgconfig/streampool.pc" \
    -e "s/@NAME@/streampool/; s/@LIBS@/-L\${libdir} -lstreampool/"
  fill_template streampool.pc "$prefix/lib/pkgconfig/streampool_static.pc" \
    -e "s/@NAME@/streampool_static/; s|@LIBS@|\${libdir}/libstreampool.a @RUNTIMES@|; /private/d"
  fill_template streampool-config.cmake "$prefix/lib/cmake/streampool/streampool-config.cmake"
  fill_template streampool-config-version.cmake \
    "$prefix/lib/cmake/streampool/streampool-config-version.cmake"
}

install_into() {
  build_products
  copy_products "$1"
  bundle_command_libraries "$1"
  say "installed in $1"
}
