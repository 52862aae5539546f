load("//toolchain:rules.bzl", "streampool_library")

# The states behind the handles, and the tables of all devices and pools.
streampool_library(
    name = "runtime",
    srcs = glob(["*.cpp"]),
    hdrs = glob(["*.hpp"]),
    visibility = [
        "//src:__pkg__",
        "//src/api:__pkg__",
        "//src/c_api:__pkg__",
        "//src/cli:__pkg__",
        "//src/cuda:__pkg__",
        "//src/report:__pkg__",
        "//src/sharing:__pkg__",
        "//src/trace:__pkg__",
        "//src/vm:__pkg__",
        "//test:__subpackages__",
    ],
    deps = [
        "//backends/custom",
        "//backends/sim",
        "//pool",
        "//pool/base",
        "//pool/device",
        "//pool/graph",
        "//pool/heap",
        "//pool/order",
        "//pool/pause",
        "//pool/provider",
        "//src/backend",
        "//src/base",
        "//src/config",
        "//src/include",
        "//src/recording",
        "//toolchain:fmt",
    ],
    alwayslink = True,
)
