load("//pool:layer.bzl", "engine_layer")

engine_layer(
    name = "policy",
    visibility = [
        "//pool/caching:__pkg__",
        "//pool/graph:__pkg__",
        "//pool/heap:__pkg__",
        "//pool/order:__pkg__",
        "//pool/pages:__pkg__",
        "//src/config:__pkg__",
        "//src/recording:__pkg__",
        "//test:__subpackages__",
    ],
    deps = [
        "//pool/base",
    ],
)
