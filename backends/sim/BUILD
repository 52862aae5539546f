load("//toolchain:rules.bzl", "streampool_library")

streampool_library(
    name = "sim",
    srcs = glob(["*.cpp"]),
    hdrs = glob(["*.hpp"]),
    visibility = [
        "//bench:__pkg__",
        "//src:__subpackages__",
        "//test:__subpackages__",
    ],
    deps = [
        "//backends:common",
        "//pool/base",
        "//pool/provider",
        "//toolchain:fmt",
    ],
)
