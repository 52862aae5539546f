load("//toolchain:rules.bzl", "streampool_test")

sh_test(
    name = "headers_test",
    size = "medium",
    srcs = ["headers_test.sh"],
    data = ["//src:public_headers"],
)

sh_test(
    name = "linkage_test",
    size = "small",
    srcs = ["linkage_test.sh"],
    data = ["//src:libstreampool.so"],
)

streampool_test(
    name = "dlopen_test",
    # The headers alone: the code comes from the shared library.
    srcs = [
        "dlopen_test.cpp",
        "//src:public_headers",
    ],
    copts = ["-Isrc/include"],
    data = ["//src:libstreampool.so"],
    jemalloc = False,
    deps = ["//toolchain:dl"],
)
