load("//toolchain:rules.bzl", "streampool_test")

streampool_test(
    name = "browser_test",
    size = "medium",
    srcs = [
        "browser.cpp",
        "browser.hpp",
        "browser_test.cpp",
    ],
    deps = [
        "//test/cli:run_program",
        "//test/trace:scratch_file",
        "//toolchain:json",
    ],
)

streampool_test(
    name = "command_test",
    srcs = ["command_test.cpp"],
    deps = [
        "//test/cli:run_program",
        "//test/trace:scratch_file",
    ],
)

streampool_test(
    name = "report_test",
    srcs = ["report_test.cpp"],
    deps = [
        "//src/report",
        "//src/trace",
        "//test/trace:scratch_file",
    ],
)
