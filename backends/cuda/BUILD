load("//toolchain:rules.bzl", "streampool_library")

streampool_library(
    name = "driver",
    srcs = [
        "driver.cpp",
        "stream_handles.cpp",
    ],
    hdrs = [
        "driver.hpp",
        "stream_handles.hpp",
        "types.hpp",
    ],
    visibility = [
        "//bench:__subpackages__",
        "//src/bench:__pkg__",
        "//src/cuda:__pkg__",
        "//test:__subpackages__",
    ],
    deps = [
        "//backends:common",
        "//pool/base",
        "//pool/provider",
        "//toolchain:cuda_headers",
        "//toolchain:dl",
        "//toolchain:fmt",
    ],
)

_NOT_PROVIDERS = [
    "cuda_backend.*",
    "driver.*",
    "stream_handles.*",
    "types.hpp",
]

streampool_library(
    name = "providers",
    srcs = glob(
        ["*.cpp"],
        exclude = _NOT_PROVIDERS,
    ),
    hdrs = glob(
        ["*.hpp"],
        exclude = _NOT_PROVIDERS,
    ),
    visibility = [
        "//src/cuda:__pkg__",
        "//test/backends:__pkg__",
    ],
    deps = [
        ":driver",
        "//backends:common",
        "//backends:system_memory",
        "//backends:usable_cpus",
        "//pool/base",
        "//pool/provider",
        "//toolchain:fmt",
        "//toolchain:threads",
    ],
)

streampool_library(
    name = "cuda",
    srcs = ["cuda_backend.cpp"],
    hdrs = ["cuda_backend.hpp"],
    visibility = [
        "//src:__subpackages__",
        "//test:__subpackages__",
    ],
    deps = [
        ":driver",
        ":providers",
        "//pool/base",
        "//pool/provider",
        "//toolchain:fmt",
    ],
)

# The whole backend once more, against the oldest headers that it supports.
streampool_library(
    name = "cuda_on_oldest_headers",
    testonly = True,
    srcs = glob(["*.cpp"]),
    hdrs = glob(["*.hpp"]),
    visibility = ["//test/backends:__pkg__"],
    deps = [
        "//backends:common",
        "//backends:system_memory",
        "//backends:usable_cpus",
        "//pool/base",
        "//pool/provider",
        "//toolchain:dl",
        "//toolchain:fmt",
        "//toolchain:oldest_cuda_headers",
        "//toolchain:threads",
    ],
)
