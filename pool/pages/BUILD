load("//pool:layer.bzl", "engine_layer")

engine_layer(
    name = "pages",
    visibility = [
        "//pool/caching:__pkg__",
        "//test:__subpackages__",
    ],
    deps = [
        "//pool/base",
        "//pool/device",
        "//pool/heap",
        "//pool/order",
        "//pool/policy",
        "//pool/provider",
    ],
)
