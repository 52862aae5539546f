load("//test/cuda_stand_in:rules.bzl", "cuda_stand_in_test")
load("//toolchain:rules.bzl", "streampool_binary", "streampool_library", "streampool_test")

# See also routes.sh, which `./dev test` runs after these.

sh_test(
    name = "headers_test",
    size = "medium",
    srcs = ["headers_test.sh"],
    data = ["//src:public_headers"],
)

sh_test(
    name = "linkage_test",
    size = "small",
    srcs = ["linkage_test.sh"],
    data = [
        "exports.txt",
        "//src:libstreampool.a",
        "//src:libstreampool.so",
        "//src:public_headers",
    ],
)

streampool_test(
    name = "layout_test",
    srcs = ["layout_test.cpp"],
    jemalloc = False,
    deps = ["//:streampool"],
)

sh_test(
    name = "platform_test",
    size = "small",
    srcs = ["platform_test.sh"],
    data = [
        "//:docs",
        "//src:libstreampool.so",
        "//src/cli:streampool",
    ],
)

# routes.sh builds these for itself. Here they get the warnings and the lint.
[
    streampool_library(
        name = "consumer_" + language,
        srcs = ["consumer/main." + language],
        deps = ["//:streampool"],
    )
    for language in [
        "c",
        "cpp",
    ]
]

_PLUG_INS = {
    "first.so": "//:streampool",
    "first_static.so": "//:streampool_static",
    "second.so": "//:streampool",
    "second_static.so": "//:streampool_static",
}

[
    streampool_binary(
        name = name,
        testonly = True,
        srcs = [
            "plug_in.c",
            "plug_in.h",
        ],
        # As docs/install.md advises, so that each keeps its copy of the static library to itself.
        linkopts = ["-Wl,--exclude-libs,libstreampool.a,-z,nodelete"],
        linkshared = True,
        deps = [library],
    )
    for name, library in _PLUG_INS.items()
]

streampool_test(
    name = "dlopen_test",
    # The headers alone: the code comes from the shared library.
    srcs = [
        "dlopen_test.cpp",
        "plug_in.h",
        "//src:public_headers",
    ],
    copts = ["-Isrc/include"],
    data = _PLUG_INS.keys() + ["//src:libstreampool.so"],
    jemalloc = False,
    deps = ["//toolchain:dl"],
)

cuda_stand_in_test(
    name = "dlopen_on_stand_in",
    cases = ["Dlclose.*Cuda*"],
    program = ":dlopen_test",
    versions = ["13.0"],
)
