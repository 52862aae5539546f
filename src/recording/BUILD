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
        "//pool",
        "//pool/base",
        "//src/base",
        "//src/config",
        "//src/output",
        "//toolchain:fmt",
    ],
    alwayslink = True,
)
