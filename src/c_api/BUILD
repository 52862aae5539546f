load("//toolchain:rules.bzl", "streampool_library")

# The C API, over the C++ one.
streampool_library(
    name = "c_api",
    srcs = glob(["*.cpp"]),
    hdrs = glob(["*.hpp"]),
    visibility = [
        "//src:__pkg__",
        "//src/cuda:__pkg__",
    ],
    deps = [
        "//src/api",
        "//src/base",
        "//src/include",
    ],
    alwayslink = True,
)
