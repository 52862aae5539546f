load("//toolchain:rules.bzl", "streampool_library")

# Reading traces, replaying them, and searching for the knobs that suit one.
streampool_library(
    name = "trace",
    srcs = glob(["*.cpp"]),
    hdrs = glob(["*.hpp"]),
    visibility = [
        "//src:__subpackages__",
        "//test:__subpackages__",
    ],
    deps = [
        "//backends/sim",
        "//src:streampool",
        "//src/backend",
        "//src/base",
        "//src/config",
        "//src/runtime",
        "//toolchain:csv",
        "//toolchain:fmt",
    ],
)
