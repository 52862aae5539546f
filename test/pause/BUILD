load("//test/cuda_stand_in:rules.bzl", "cuda_stand_in_test")
load("//test/level_zero:rules.bzl", "IN_ORDER_LISTS", "level_zero_test")
load("//toolchain:rules.bzl", "streampool_test")

streampool_test(
    name = "pause_test",
    size = "medium",
    srcs = glob([
        "*.cpp",
        "*.hpp",
    ]),
    # It reads the GPU's free memory, which other tests would move.
    tags = ["exclusive"],
    deps = [
        "//backends/sim",
        "//pool/pause",
        "//src:internal",
        "//src/base",
        "//src/runtime",
        "//src/trace",
        "//test/graph:recording",
        "//test/support",
        "//test/support:public_api",
    ],
)

cuda_stand_in_test(
    name = "pause_on_stand_in",
    # Host pages came with CUDA 12.2.
    leave_out_by_version = {"12.1": ["Overflow*"]},
    program = ":pause_test",
)

level_zero_test(
    name = "on_level_zero_test",
    size = "medium",
    env = IN_ORDER_LISTS,
    filter = "*/level_zero",
    profile = "new",
    program = ":pause_test",
)
