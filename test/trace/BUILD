load("//toolchain:rules.bzl", "streampool_library", "streampool_test")

filegroup(
    name = "samples",
    srcs = glob(["samples/*.csv"]),
    visibility = ["//test:__subpackages__"],
)

streampool_library(
    name = "scratch_file",
    testonly = True,
    hdrs = ["scratch_file.hpp"],
    visibility = ["//test:__subpackages__"],
    deps = ["//toolchain:gtest"],
)

streampool_test(
    name = "reader_test",
    srcs = [
        "formats_test.cpp",
        "reader_test.cpp",
        "refusal.hpp",
    ],
    data = [":samples"],
    deps = [
        ":scratch_file",
        "//src/trace",
    ],
)

streampool_test(
    name = "replay_test",
    srcs = [
        "player_test.cpp",
        "replay_test.cpp",
        "tuner_test.cpp",
    ],
    deps = [
        ":scratch_file",
        "//src:streampool",
        "//src/trace",
    ],
)
