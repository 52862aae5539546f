load("//toolchain:rules.bzl", "streampool_library")

# Errors, and what the handles and their states have in common.
streampool_library(
    name = "base",
    srcs = glob(["*.cpp"]),
    hdrs = glob(["*.hpp"]),
    visibility = [
        "//src:__subpackages__",
        "//test:__subpackages__",
    ],
    deps = [
        "//pool/base",
        "//pool/provider",
        "//src/include",
        "//toolchain:fmt",
    ],
    alwayslink = True,
)
