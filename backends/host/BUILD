load("//toolchain:rules.bzl", "streampool_library")

streampool_library(
    name = "host",
    srcs = glob(["*.cpp"]),
    hdrs = glob(["*.hpp"]),
    visibility = [
        "//src:__subpackages__",
        "//test:__subpackages__",
    ],
    deps = [
        "//backends:common",
        "//backends:system_memory",
        "//backends:worker_thread",
        "//pool/base",
        "//pool/provider",
        "//toolchain:dl",
        "//toolchain:fmt",
        "//toolchain:threads",
    ],
)
