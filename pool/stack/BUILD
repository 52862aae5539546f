load("//pool:layer.bzl", "engine_layer")

engine_layer(
    name = "stack",
    visibility = [
        "//pool:__pkg__",
        "//pool/graph:__pkg__",
        "//pool/pause:__pkg__",
    ],
    deps = [
        "//pool/adaptors",
        "//pool/base",
        "//pool/caching",
        "//pool/debug",
        "//pool/overflow",
    ],
)
