load("//pool:layer.bzl", "engine_layer")

engine_layer(
    name = "overflow",
    visibility = [
        "//pool:__pkg__",
        "//pool/pause:__pkg__",
        "//pool/stack:__pkg__",
        "//src/api:__pkg__",
        "//src/runtime:__pkg__",
        "//src/sharing:__pkg__",
        "//test:__subpackages__",
    ],
    deps = [
        "//pool/adaptors",
        "//pool/base",
        "//pool/caching",
        "//pool/order",
        "//pool/provider",
        "//toolchain:fmt",
    ],
)
