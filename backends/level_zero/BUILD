load("//toolchain:rules.bzl", "streampool_library")

streampool_library(
    name = "loader",
    srcs = ["loader.cpp"],
    hdrs = [
        "loader.hpp",
        "types.hpp",
    ],
    visibility = ["//test:__subpackages__"],
    deps = [
        "//backends:common",
        "//pool/base",
        "//pool/provider",
        "//toolchain:dl",
        "//toolchain:fmt",
        "//toolchain:level_zero_headers",
        "//toolchain:threads",
    ],
)

streampool_library(
    name = "level_zero",
    srcs = glob(
        ["*pp"],
        exclude = [
            "level_zero_backend.hpp",
            "loader.*",
            "types.hpp",
        ],
    ),
    hdrs = ["level_zero_backend.hpp"],
    visibility = [
        "//src:__subpackages__",
        "//test:__subpackages__",
    ],
    deps = [
        ":loader",
        "//backends:common",
        "//backends:system_memory",
        "//backends:worker_thread",
        "//pool/base",
        "//pool/provider",
        "//toolchain:fmt",
        "//toolchain:threads",
    ],
)
