load("//test/cuda_stand_in:rules.bzl", "cuda_stand_in_test")
load("//toolchain:rules.bzl", "streampool_test")

streampool_test(
    name = "virtual_memory_test",
    size = "medium",
    srcs = glob([
        "*.cpp",
        "*.hpp",
    ]),
    # It reads the GPU's free memory, which other tests would move.
    tags = ["exclusive"],
    deps = [
        "//backends/sim",
        "//src:internal",
        "//src/base",
        "//src/runtime",
        "//test/busy:kernels",
        "//test/support",
        "//test/support:public_api",
    ],
)

cuda_stand_in_test(
    name = "virtual_memory_on_stand_in",
    program = ":virtual_memory_test",
)
