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
        "//pool/overflow:__pkg__",
        "//pool/pages:__pkg__",
        "//src/api:__pkg__",
        "//src/c_api:__pkg__",
        "//src/recording:__pkg__",
        "//src/runtime:__pkg__",
        "//src/sharing:__pkg__",
    ],
    deps = [
        "//pool/base",
        "//pool/policy",
        "//pool/provider",
    ],
)
