load("//toolchain:rules.bzl", "streampool_library")

streampool_library(
    name = "system_memory",
    srcs = ["system_memory.cpp"],
    hdrs = ["system_memory.hpp"],
    visibility = [
        "//backends:__subpackages__",
        "//test:__subpackages__",
    ],
    deps = [
        "//pool/base",
        "//pool/provider",
    ],
)
