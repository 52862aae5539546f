load("//toolchain:rules.bzl", "streampool_library", "streampool_test")

streampool_library(
    name = "scratch_file",
    testonly = True,
    hdrs = ["scratch_file.hpp"],
    visibility = ["//test:__subpackages__"],
    deps = ["//toolchain:gtest"],
)

streampool_test(
    name = "reader_test",
    srcs = ["reader_test.cpp"],
    deps = [
        ":scratch_file",
        "//src/trace:reader",
    ],
)

streampool_test(
    name = "replay_test",
    srcs = ["replay_test.cpp"],
    deps = [
        ":scratch_file",
        "//src:streampool",
        "//src/trace:reader",
        "//src/trace:replay",
    ],
)
