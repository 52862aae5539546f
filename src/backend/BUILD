load("//toolchain:rules.bzl", "streampool_library")

# One row of traits for each backend.
streampool_library(
    name = "backend",
    srcs = glob(["*.cpp"]),
    hdrs = glob(["*.hpp"]),
    visibility = [
        "//src:__pkg__",
        "//src/api:__pkg__",
        "//src/bench:__pkg__",
        "//src/cli:__pkg__",
        "//src/config:__pkg__",
        "//src/cuda:__pkg__",
        "//src/runtime:__pkg__",
        "//src/trace:__pkg__",
    ],
    deps = [
        "//backends/cuda",
        "//backends/host",
        "//backends/level_zero",
        "//backends/sim",
        "//pool/base",
        "//pool/provider",
        "//src/base",
        "//src/include",
    ],
    alwayslink = True,
)
