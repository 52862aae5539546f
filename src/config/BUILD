load("//toolchain:rules.bzl", "streampool_library")

# Knobs: their table, their text and their sources.
streampool_library(
    name = "config",
    srcs = glob(["*.cpp"]),
    hdrs = glob(["*.hpp"]),
    visibility = [
        "//src:__pkg__",
        "//src/cli:__pkg__",
        "//src/recording:__pkg__",
        "//src/runtime:__pkg__",
        "//src/trace:__pkg__",
        "//test/config:__pkg__",
        "//test/fuzz:__pkg__",
    ],
    deps = [
        "//pool/base",
        "//pool/policy",
        "//src/backend",
        "//src/base",
        "//src/include",
        "//toolchain:fmt",
    ],
    alwayslink = True,
)
