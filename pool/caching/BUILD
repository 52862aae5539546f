load("//pool:layer.bzl", "engine_layer")

engine_layer(
    name = "caching",
    visibility = [
        "//pool:__pkg__",
        "//pool/adaptors:__pkg__",
        "//pool/overflow:__pkg__",
        "//pool/stack:__pkg__",
    ],
    deps = [
        "//pool/base",
        "//pool/heap",
        "//pool/order",
        "//pool/pages",
        "//pool/policy",
    ],
)
