load("//toolchain:rules.bzl", "streampool_library", "streampool_test")

streampool_library(
    name = "run_program",
    testonly = True,
    srcs = ["run_program.cpp"],
    hdrs = ["run_program.hpp"],
    data = [
        "//bench:traces",
        "//src/cli:streampool",
        "//test/trace:samples",
    ],
    visibility = ["//test:__subpackages__"],
    deps = ["//test/trace:scratch_file"],
)

streampool_test(
    name = "bench_test",
    size = "medium",
    srcs = ["bench_test.cpp"],
    data = [
        "//bench:compare",
        "//toolchain/umf:libraries",
    ],
    deps = [
        ":run_program",
        "//test/trace:scratch_file",
        "//toolchain:json",
    ],
)

streampool_test(
    name = "command_line_test",
    srcs = ["command_line_test.cpp"],
    deps = [":run_program"],
)

streampool_test(
    name = "replay_test",
    srcs = ["replay_test.cpp"],
    deps = [
        ":run_program",
        "//test/trace:scratch_file",
        "//toolchain:json",
    ],
)

streampool_test(
    name = "tune_test",
    size = "medium",
    srcs = ["tune_test.cpp"],
    deps = [
        ":run_program",
        "//test/trace:scratch_file",
        "//toolchain:json",
    ],
)
