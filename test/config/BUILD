load("//test/level_zero:rules.bzl", "level_zero_test")
load("//test/level_zero/intel_driver:rules.bzl", "intel_driver_test")
load("//toolchain:rules.bzl", "streampool_test")

streampool_test(
    name = "config_test",
    srcs = glob(
        [
            "*.cpp",
            "*.hpp",
        ],
        exclude = ["command_test.cpp"],
    ),
    data = ["//:docs/knobs.md"],
    deps = [
        "//backends:system_memory",
        "//src:internal",
        "//src/config",
        "//test/support:public_api",
        "//test/trace:scratch_file",
    ],
)

level_zero_test(
    name = "on_level_zero_test",
    # So that the loader lets in-order lists through.
    env = {"ZE_ENABLE_PARAMETER_VALIDATION": "0"},
    filter = "LevelZeroPools.*",
    program = ":config_test",
)

intel_driver_test(
    name = "on_intel_driver_test",
    filter = "LevelZeroPools.*",
    product = "dg2",
    program = ":config_test",
)

streampool_test(
    name = "command_test",
    srcs = [
        "command_test.cpp",
        "environment.hpp",
    ],
    deps = [
        "//test/cli:run_program",
        "//test/trace:scratch_file",
        "//toolchain:json",
    ],
)
