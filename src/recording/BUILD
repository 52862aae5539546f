load("//toolchain:rules.bzl", "streampool_library")

# A pool's calls, written as a trace.
streampool_library(
    name = "recording",
    srcs = glob(["*.cpp"]),
    hdrs = glob(["*.hpp"]),
    visibility = [
        "//src:__pkg__",
        "//src/runtime:__pkg__",
    ],
    deps = [
        "//pool/adaptors",
        "//pool/base",
        "//pool/order",
        "//pool/policy",
        "//src/base",
        "//src/config",
        "//src/include",
        "//src/output",
        "//toolchain:fmt",
    ],
    alwayslink = True,
)
