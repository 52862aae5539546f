load("//toolchain:rules.bzl", "streampool_library")

exports_files(
    [
        "eventually.hpp",
        "gate.hpp",
    ],
    visibility = ["//test/sycl:__pkg__"],
)

streampool_library(
    name = "support",
    testonly = True,
    hdrs = [
        "eventually.hpp",
        "exit_with_failures.hpp",
        "fails_with.hpp",
        "gate.hpp",
    ],
    visibility = ["//test:__subpackages__"],
    deps = [
        "//pool/base",
        "//pool/provider",
        "//toolchain:gtest",
    ],
)

# For tests of the public API.
streampool_library(
    name = "public_api",
    testonly = True,
    srcs = [
        "driver_usage.cpp",
        "on_backend.cpp",
        "refusals.cpp",
    ],
    hdrs = [
        "driver_usage.hpp",
        "on_backend.hpp",
        "refusals.hpp",
        "stall.hpp",
    ],
    visibility = ["//test:__subpackages__"],
    deps = [
        ":support",
        "//src:streampool",
        "//toolchain:gtest",
    ],
)

streampool_library(
    name = "green_context",
    testonly = True,
    hdrs = ["green_context.hpp"],
    visibility = ["//test:__subpackages__"],
    deps = ["//backends/cuda:driver"],
)

streampool_library(
    name = "current_context",
    testonly = True,
    hdrs = ["current_context.hpp"],
    visibility = ["//test:__subpackages__"],
    deps = ["//backends/cuda:driver"],
)
