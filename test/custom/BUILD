load("//toolchain:rules.bzl", "streampool_library", "streampool_test")

streampool_library(
    name = "test_backend",
    testonly = True,
    srcs = ["test_backend.cpp"],
    hdrs = ["test_backend.hpp"],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    visibility = ["//test/backends:__pkg__"],
    deps = [
        "//backends/custom",
        "//backends/host",
    ],
)

streampool_test(
    name = "custom_test",
    srcs = ["custom_test.cpp"],
    deps = [
        ":test_backend",
        "//src:streampool",
        "//test/support:public_api",
    ],
)
