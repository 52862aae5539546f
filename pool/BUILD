load("//pool:layer.bzl", "engine_layer")

engine_layer(
    name = "pool",
    visibility = [
        "//bench:__pkg__",
        "//src/api:__pkg__",
        "//src/runtime:__pkg__",
        "//test:__subpackages__",
    ],
    deps = [
        "//pool/base",
        "//pool/caching",
        "//pool/graph",
        "//pool/heap",
        "//pool/order",
        "//pool/overflow",
        "//pool/pause",
        "//pool/stack",
    ],
)
