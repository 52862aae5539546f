load("//pool:layer.bzl", "engine_layer")

engine_layer(
    name = "pause",
    visibility = [
        "//pool:__pkg__",
        "//src/api:__pkg__",
        "//src/runtime:__pkg__",
        "//src/sharing:__pkg__",
        "//test:__subpackages__",
    ],
    deps = [
        "//pool/base",
        "//pool/overflow",
        "//pool/provider",
        "//pool/stack",
        "//toolchain:fmt",
    ],
)
