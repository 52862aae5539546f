# What fetch.sh unpacks. Only tests use it.

[
    cc_library(
        name = release,
        hdrs = glob(["fetched/%s/**" % release]),
        defines = ["C10_CUDA_NO_CMAKE_CONFIGURE_FILE"],
        includes = ["fetched/" + release],
        visibility = ["//src/python:__pkg__"],
        deps = ["//toolchain/cccl:cuda_runtime"],
    )
    for release in [
        "oldest",
        "newest",
    ]
]
