load("//toolchain:rules.bzl", "streampool_binary")

filegroup(
    name = "traces",
    srcs = glob(["traces/*.csv"]),
    visibility = ["//test:__subpackages__"],
)

filegroup(
    name = "compare",
    srcs = [
        "build_pytorch_shim.sh",
        "compare.sh",
        "pytorch_shim.cpp",
        "table.awk",
        ":traces",
        "//src/bench:shim.hpp",
    ],
    visibility = ["//test:__subpackages__"],
)

streampool_binary(
    name = "scale",
    srcs = ["scale.cpp"],
    deps = [
        "//backends/sim",
        "//pool",
        "//toolchain:fmt",
    ],
)

streampool_binary(
    name = "misses",
    srcs = ["misses.cpp"],
    deps = [
        "//backends/sim",
        "//pool",
        "//toolchain:fmt",
    ],
)

streampool_binary(
    name = "pause",
    srcs = ["pause.cpp"],
    deps = [
        "//backends/cuda:driver",
        "//src:streampool",
        "//toolchain:fmt",
    ],
)
