load("//toolchain:rules.bzl", "streampool_library")

filegroup(
    name = "files",
    srcs = glob(["streampool/**"]),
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
