load("//pool:layer.bzl", "engine_layer")

engine_layer(
    name = "graph",
    visibility = [
        "//pool:__pkg__",
        "//src/api:__pkg__",
        "//src/cuda:__pkg__",
        "//src/runtime:__pkg__",
    ],
    deps = [
        "//pool/base",
        "//pool/order",
        "//pool/policy",
        "//pool/provider",
        "//pool/stack",
        "//toolchain:fmt",
    ],
)
