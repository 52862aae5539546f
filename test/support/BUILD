load("//toolchain:rules.bzl", "streampool_library")

streampool_library(
    name = "support",
    testonly = True,
    hdrs = [
        "eventually.hpp",
        "fails_with.hpp",
        "gate.hpp",
    ],
    visibility = ["//test:__subpackages__"],
    deps = [
        "//pool:backend",
        "//toolchain:gtest",
    ],
)
