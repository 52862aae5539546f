load("//packaging:libraries.bzl", "sealed_archive", "symlink")
load("//toolchain:rules.bzl", "streampool_binary", "streampool_library")

# Bazel needs the name before it can read a file. //test/install:linkage_test holds it to version.h.
_SONAME = "libstreampool.so.1"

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
        "//pool/base",
        "//pool/provider",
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
        "-Wl,-soname," + _SONAME,
        "-Wl,-Bsymbolic-functions",
        # Default pools and worker threads outlive a dlclose.
        "-Wl,-z,nodelete",
    ],
    linkshared = True,
    visibility = ["//visibility:public"],
    deps = [
        "exports.lds",
        ":internal",
        "//packaging:older_runtime",
    ],
)

symlink(
    name = _SONAME,
    target = ":libstreampool.so",
)

sealed_archive(
    name = "libstreampool.a",
    library = ":internal",
    version_script = "exports.lds",
    visibility = ["//visibility:public"],
)

# These two are the installed libraries, so none of our own dependencies' headers and names reach
# whoever uses them.
cc_library(
    name = "shared",
    srcs = [_SONAME],
    hdrs = [":public_headers"],
    includes = ["include"],
    visibility = ["//:__pkg__"],
)

cc_library(
    name = "static",
    srcs = ["libstreampool.a"],
    hdrs = [":public_headers"],
    includes = ["include"],
    visibility = ["//:__pkg__"],
    deps = [
        "//toolchain:dl",
        "//toolchain:threads",
    ],
)
