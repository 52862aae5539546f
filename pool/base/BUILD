load("//toolchain:rules.bzl", "streampool_library")

streampool_library(
    name = "base",
    srcs = glob(["*.cpp"]),
    hdrs = glob(["*.hpp"]),
    visibility = [
        "//backends:__subpackages__",
        "//bench:__subpackages__",
        "//pool:__subpackages__",
        "//src:__subpackages__",
        "//test:__subpackages__",
    ],
    deps = ["//toolchain:threads"],
)
