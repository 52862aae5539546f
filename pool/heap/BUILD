load("//pool:layer.bzl", "engine_layer")

engine_layer(
    name = "heap",
    visibility = [
        "//pool:__pkg__",
        "//pool/adaptors:__pkg__",
        "//pool/caching:__pkg__",
        "//pool/pages:__pkg__",
        "//src/runtime:__pkg__",
        "//src/sharing:__pkg__",
        "//src/vm:__pkg__",
        "//test:__subpackages__",
    ],
    deps = [
        "//pool/base",
        "//pool/order",
        "//pool/policy",
    ],
)
