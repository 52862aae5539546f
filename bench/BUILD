load("//toolchain:rules.bzl", "streampool_binary", "streampool_library")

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
        "shim.hpp",
        "table.awk",
        ":traces",
    ],
    visibility = ["//test:__subpackages__"],
)

streampool_library(
    name = "shim",
    hdrs = ["shim.hpp"],
    visibility = ["//bench:__subpackages__"],
)

streampool_library(
    name = "suite",
    srcs = [
        "cuda_peers.cpp",
        "cuda_peers.hpp",
        "features.cpp",
        "features.hpp",
        "handoff.cpp",
        "handoff.hpp",
        "host_peers.hpp",
        "peer_support.hpp",
        "shim_peer.hpp",
        "suite.cpp",
        "testbed.cpp",
        "testbed.hpp",
        "trace_workload.hpp",
        "umf_peer.hpp",
        "workloads.hpp",
    ],
    hdrs = ["suite.hpp"],
    visibility = ["//src/cli:__pkg__"],
    deps = [
        ":shim",
        "//backends/cuda:driver",
        "//pool/base",
        "//pool/provider",
        "//src:streampool",
        "//src/trace",
        "//src/trace:replay",
        "//toolchain:benchmark",
        "//toolchain:cuda_headers",
        "//toolchain:dl",
        "//toolchain:fmt",
    ],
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
