load("//test/cuda_stand_in:rules.bzl", "cuda_stand_in_test")
load("//test/level_zero:rules.bzl", "level_zero_test")
load("//toolchain:rules.bzl", "streampool_test")

streampool_test(
    name = "life_test",
    size = "medium",
    srcs = glob([
        "*.cpp",
        "*.hpp",
    ]),
    # It reads the C library's count of heap bytes.
    jemalloc = False,
    deps = [
        "//backends/cuda:driver",
        "//src:internal",
        "//src/base",
        "//src/runtime",
        "//test/support",
        "//test/support:current_context",
        "//test/support:public_api",
    ],
)

cuda_stand_in_test(
    name = "life_on_stand_in",
    program = ":life_test",
    versions = ["13.0"],
)

level_zero_test(
    name = "life_on_level_zero_test",
    size = "medium",
    # So that the loader lets in-order lists through.
    env = {"ZE_ENABLE_PARAMETER_VALIDATION": "0"},
    filter = "*/level_zero",
    program = ":life_test",
)
