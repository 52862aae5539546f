load("//pool:layer.bzl", "engine_layer")

engine_layer(
    name = "pool",
    visibility = [
        "//bench:__pkg__",
        "//src:__subpackages__",
        "//test:__subpackages__",
    ],
    deps = [
        "//pool/adaptors",
        "//pool/base",
        "//pool/graph",
        "//pool/heap",
        "//pool/order",
        "//pool/stack",
    ],
)
