load("//toolchain:rules.bzl", "streampool_library")

# The entry points that take a CUstream.
streampool_library(
    name = "cuda",
    srcs = glob(["*.cpp"]),
    hdrs = glob(["*.hpp"]),
    visibility = ["//src:__pkg__"],
    deps = [
        "//backends/cuda",
        "//backends/cuda:driver",
        "//backends/cuda:providers",
        "//pool/base",
        "//pool/graph",
        "//src/api",
        "//src/backend",
        "//src/base",
        "//src/c_api",
        "//src/include",
        "//src/runtime",
    ],
    alwayslink = True,
)
