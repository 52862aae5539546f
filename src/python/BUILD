load("//toolchain:rules.bzl", "streampool_library")
load("//toolchain/python:extension.bzl", "cython_extension")
load("//toolchain/python:package.bzl", "python_package")

streampool_library(
    name = "dlpack_export",
    srcs = ["native/dlpack_export.cpp"],
    hdrs = ["native/dlpack_export.h"],
    deps = [
        "//:streampool",
        "//toolchain/python:headers",
    ],
)

cython_extension(
    name = "_native",
    src = "native/_native.pyx",
    includes = glob([
        "native/*.pxd",
        "native/*.pxi",
    ]),
    deps = [
        ":dlpack_export",
        "//src/c_api:binding",
    ],
)

streampool_library(
    name = "call_site_finder",
    srcs = [
        "call_sites/finder.cpp",
        "call_sites/frames.cpp",
        "call_sites/frames.hpp",
    ],
    hdrs = ["call_sites/finder.h"],
    deps = [
        "//:streampool",
        "//toolchain/python:headers",
    ],
)

cython_extension(
    name = "_frames",
    src = "call_sites/_frames.pyx",
    deps = [":call_site_finder"],
)

python_package(
    name = "site",
    srcs = glob(
        ["streampool/**"],
        exclude = ["**/__pycache__/**"],
    ),
    command = "//src/cli:streampool",
    extensions = [
        ":_frames.so",
        ":_native.so",
    ],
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
