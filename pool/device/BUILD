load("//pool:layer.bzl", "engine_layer")

engine_layer(
    name = "device",
    visibility = [
        "//pool/adaptors:__pkg__",
        "//pool/debug:__pkg__",
        "//pool/pages:__pkg__",
        "//src/runtime:__pkg__",
    ],
    deps = [
        "//pool/base",
        "//pool/order",
        "//pool/provider",
    ],
)
