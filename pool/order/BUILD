load("//pool:layer.bzl", "engine_layer")

engine_layer(
    name = "order",
    visibility = [
        "//pool:__pkg__",
        "//pool/adaptors:__pkg__",
        "//pool/caching:__pkg__",
        "//pool/debug:__pkg__",
        "//pool/device:__pkg__",
        "//pool/graph:__pkg__",
        "//pool/heap:__pkg__",
        "//pool/pages:__pkg__",
        "//src:__subpackages__",
        "//test:__subpackages__",
    ],
    deps = [
        "//pool/base",
        "//pool/policy",
        "//pool/provider",
    ],
)
