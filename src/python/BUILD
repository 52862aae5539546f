load("//toolchain/python:package.bzl", "python_package")

python_package(
    name = "site",
    srcs = glob(
        ["streampool/**"],
        exclude = ["**/__pycache__/**"],
    ),
    command = "//src/cli:streampool",
    headers = "//src:public_headers",
    library = "//src:libstreampool.so",
    visibility = ["//test:__subpackages__"],
)
