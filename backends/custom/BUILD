load("//toolchain:rules.bzl", "streampool_library")

streampool_library(
    name = "custom",
    srcs = glob(["*.cpp"]),
    hdrs = glob(["*.hpp"]),
    visibility = [
        "//src:__subpackages__",
        "//test:__subpackages__",
    ],
    deps = [
        "//backends:common",
        "//pool/base",
        "//pool/provider",
        "//src/include:backend_header",
        "//toolchain:fmt",
    ],
)
