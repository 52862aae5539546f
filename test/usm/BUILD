load("//test/cuda_stand_in:rules.bzl", "cuda_stand_in_test")
load("//test/level_zero:rules.bzl", "level_zero_test")
load("//toolchain:rules.bzl", "streampool_test")

streampool_test(
    name = "usm_test",
    size = "medium",
    srcs = glob([
        "*.cpp",
        "*.hpp",
    ]),
    deps = [
        "//backends/level_zero:loader",
        "//backends/sim",
        "//src:internal",
        "//src/base",
        "//src/runtime",
        "//test/support",
        "//test/support:public_api",
    ],
)

level_zero_test(
    name = "on_new_level_zero_test",
    size = "medium",
    # So that the loader lets in-order lists through.
    env = {"ZE_ENABLE_PARAMETER_VALIDATION": "0"},
    filter = "*/level_zero*",
    program = ":usm_test",
)

level_zero_test(
    name = "on_old_level_zero_test",
    size = "medium",
    filter = "*/level_zero*",
    profile = "old,import",
    program = ":usm_test",
)

cuda_stand_in_test(
    name = "on_stand_in",
    program = ":usm_test",
)
