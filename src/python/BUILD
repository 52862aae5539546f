load("//toolchain:rules.bzl", "streampool_binary", "streampool_library")
load("//toolchain/python:package.bzl", "python_package")

streampool_binary(
    name = "libstreampool_dlpack.so",
    srcs = ["dlpack.cpp"],
    linkopts = ["-Wl,-rpath,$$ORIGIN"],
    linkshared = True,
    deps = ["//:streampool"],
)

python_package(
    name = "site",
    srcs = glob(
        ["streampool/**"],
        exclude = ["**/__pycache__/**"],
    ),
    command = "//src/cli:streampool",
    dlpack = ":libstreampool_dlpack.so",
    headers = "//src:public_headers",
    library = "//src:libstreampool.so",
    visibility = ["//test:__subpackages__"],
)

# install() compiles it on the user's machine. These show that it will.
[
    streampool_library(
        name = "allocator_on_%s_pytorch" % release,
        testonly = True,
        srcs = glob(["streampool/torch/*pp"]),
        deps = [
            "//src:streampool",
            "//toolchain/pytorch:" + release,
        ],
    )
    for release in [
        "oldest",
        "newest",
    ]
]
