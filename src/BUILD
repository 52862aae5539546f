load("//toolchain:rules.bzl", "streampool_binary", "streampool_library")

filegroup(
    name = "public_headers",
    srcs = glob(["include/streampool/**"]),
    visibility = ["//visibility:public"],
)

streampool_library(
    name = "backend_header",
    hdrs = ["include/streampool/backend.h"],
    includes = ["include"],
    visibility = ["//backends/custom:__pkg__"],
)

streampool_library(
    name = "internal",
    # Folders with a BUILD file of their own are left out.
    srcs = glob(["**/*.cpp"]),
    hdrs = glob(
        ["**/*.hpp"],
        exclude = ["include/**"],
    ) + [":public_headers"],
    includes = ["include"],
    visibility = [
        "//src:__subpackages__",
        "//test:__subpackages__",
    ],
    deps = [
        "//backends/cuda",
        "//backends/custom",
        "//backends/host",
        "//backends/level_zero",
        "//backends/sim",
        "//pool",
        "//pool:backend",
        "//toolchain:fmt",
        "//toolchain:json",
    ],
    alwayslink = True,
)

streampool_library(
    name = "streampool",
    hdrs = [":public_headers"],
    includes = ["include"],
    visibility = ["//visibility:public"],
    deps = [":internal"],
)

streampool_binary(
    name = "libstreampool.so",
    linkopts = [
        "-Wl,--version-script=$(location exports.lds)",
        "-Wl,-soname,libstreampool.so",
        "-Wl,-Bsymbolic-functions",
        # Default pools and worker threads outlive a dlclose.
        "-Wl,-z,nodelete",
    ],
    linkshared = True,
    visibility = ["//visibility:public"],
    deps = [
        "exports.lds",
        ":internal",
    ],
)
