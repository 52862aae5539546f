load("//toolchain:rules.bzl", "streampool_library")

# Blocks that are shared between processes.
streampool_library(
    name = "sharing",
    srcs = glob(["*.cpp"]),
    hdrs = glob(["*.hpp"]),
    visibility = [
        "//src:__pkg__",
        "//test/sharing:__pkg__",
    ],
    deps = [
        "//pool/base",
        "//pool/heap",
        "//pool/order",
        "//pool/overflow",
        "//pool/pause",
        "//pool/provider",
        "//src/base",
        "//src/include",
        "//src/runtime",
        "//src/vm",
        "//toolchain:fmt",
    ],
    alwayslink = True,
)
