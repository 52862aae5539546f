load("//pool:layer.bzl", "engine_layer")

engine_layer(
    name = "base",
    visibility = [
        "//backends:__subpackages__",
        "//pool:__subpackages__",
        "//src:__subpackages__",
        "//test:__subpackages__",
    ],
    deps = [
        "//toolchain:fmt",
        "//toolchain:threads",
    ],
)
