load("//packaging:libraries.bzl", "sealed_archive", "symlink")
load("//toolchain:rules.bzl", "streampool_binary", "streampool_library")

# Bazel needs the name before it can read a file. //test/install:linkage_test holds it to version.h.
_SONAME = "libstreampool.so.1"

filegroup(
    name = "public_headers",
    srcs = [
        "//src/include:files",
        "//src/include:sycl_files",
    ],
    visibility = ["//visibility:public"],
)

# The whole library. Each layer uses only those that come before it here.
streampool_library(
    name = "internal",
    visibility = ["//test:__subpackages__"],
    deps = [
        # Do not sort.
        "//src/include",
        "//src/base",
        "//src/backend",
        "//src/config",
        "//src/output",
        "//src/recording",
        "//src/runtime",
        "//src/api",
        "//src/vm",
        "//src/sharing",
        "//src/c_api",
        "//src/cuda",
    ],
)

streampool_library(
    name = "streampool",
    hdrs = ["//src/include:files"],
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
    visibility = ["//visibility:public"],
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
