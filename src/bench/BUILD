load("//toolchain:rules.bzl", "streampool_library")

exports_files(
    ["shim.hpp"],
    visibility = ["//bench:__pkg__"],
)

streampool_library(
    name = "shim",
    hdrs = ["shim.hpp"],
    visibility = ["//bench:__subpackages__"],
)

streampool_library(
    name = "one_off",
    srcs = ["one_off.cpp"],
    hdrs = ["one_off.hpp"],
    visibility = ["//test/pool:__pkg__"],
    deps = ["//pool/base"],
)

# The benchmarks of `streampool bench`.
streampool_library(
    name = "bench",
    srcs = glob(
        ["*pp"],
        exclude = [
            "one_off.*",
            "shim.hpp",
            "suite.hpp",
        ],
    ),
    hdrs = ["suite.hpp"],
    visibility = ["//src/cli:__pkg__"],
    deps = [
        ":one_off",
        ":shim",
        "//backends/cuda:driver",
        "//pool/base",
        "//src:streampool",
        "//src/backend",
        "//src/trace",
        "//toolchain:benchmark",
        "//toolchain:cuda_headers",
        "//toolchain:dl",
        "//toolchain:fmt",
    ],
)
