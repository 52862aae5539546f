load("//test/cuda_stand_in:rules.bzl", "cuda_stand_in_test")
load("//toolchain:rules.bzl", "streampool_test")

streampool_test(
    name = "api_test",
    size = "medium",
    srcs = glob([
        "*.cpp",
        "*.hpp",
    ]),
    # It reads the GPU's free memory, which other tests would move.
    tags = ["exclusive"],
    deps = [
        "//backends/cuda:driver",
        "//src:streampool",
        "//test/busy:kernels",
        "//test/support",
        "//test/support:current_context",
        "//test/support:public_api",
    ],
)

cuda_stand_in_test(
    name = "api_on_stand_in",
    program = ":api_test",
)
