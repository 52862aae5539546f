load("//toolchain:rules.bzl", "streampool_binary")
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
