load("//toolchain:rules.bzl", "streampool_library")

# The C API, over the C++ one.
streampool_library(
    name = "c_api",
    srcs = glob(["*.cpp"]) + ["binding.h"],
    hdrs = glob(["*.hpp"]),
    visibility = [
        "//src:__pkg__",
        "//src/cuda:__pkg__",
    ],
    deps = [
        "//pool/order",
        "//src/api",
        "//src/base",
        "//src/include",
        "//src/runtime",
    ],
    alwayslink = True,
)

streampool_library(
    name = "binding",
    hdrs = ["binding.h"],
    visibility = ["//src/python:__pkg__"],
    deps = ["//src/include"],
)
