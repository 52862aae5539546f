load("//pool:layer.bzl", "engine_layer")

engine_layer(
    name = "adaptors",
    visibility = [
        "//pool/debug:__pkg__",
        "//pool/overflow:__pkg__",
        "//pool/stack:__pkg__",
        "//src/recording:__pkg__",
    ],
    deps = [
        "//pool/base",
        "//pool/caching",
        "//pool/device",
        "//pool/heap",
        "//pool/order",
        "//pool/provider",
    ],
)
