load("//pool:layer.bzl", "engine_layer")

engine_layer(
    name = "debug",
    visibility = ["//pool/stack:__pkg__"],
    deps = [
        "//pool/adaptors",
        "//pool/base",
        "//pool/device",
        "//pool/order",
        "//pool/provider",
        "//toolchain:fmt",
    ],
)
