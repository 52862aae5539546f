load("//toolchain:rules.bzl", "streampool_library")

SYCL_HEADERS = [
    "streampool/sycl.hpp",
    "streampool/sycl/*",
]

filegroup(
    name = "files",
    srcs = glob(
        ["streampool/**"],
        exclude = SYCL_HEADERS,
    ),
    visibility = ["//src:__pkg__"],
)

# Apart, so that a change to them rebuilds nothing of the library.
filegroup(
    name = "sycl_files",
    srcs = glob(SYCL_HEADERS),
    visibility = ["//src:__pkg__"],
)

# The public headers, for the layers that implement them.
streampool_library(
    name = "include",
    hdrs = [":files"],
    includes = ["."],
    visibility = ["//src:__subpackages__"],
)

streampool_library(
    name = "backend_header",
    hdrs = ["streampool/backend.h"],
    includes = ["."],
    visibility = [
        "//backends/custom:__pkg__",
        "//src:__pkg__",
    ],
)
