load("//toolchain:rules.bzl", "streampool_library")

# The C++ API of devices, queues and pools.
streampool_library(
    name = "api",
    srcs = glob(["*.cpp"]),
    hdrs = glob(["*.hpp"]),
    visibility = [
        "//src:__pkg__",
        "//src/c_api:__pkg__",
        "//src/cuda:__pkg__",
        "//test/busy:__pkg__",
    ],
    deps = [
        "//pool",
        "//pool/base",
        "//pool/graph",
        "//pool/order",
        "//pool/overflow",
        "//pool/pause",
        "//src/backend",
        "//src/base",
        "//src/include",
        "//src/runtime",
        "//toolchain:fmt",
        "//toolchain:json",
    ],
    alwayslink = True,
)
