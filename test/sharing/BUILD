load("//test/cuda_stand_in:rules.bzl", "cuda_stand_in_test")
load("//toolchain:rules.bzl", "streampool_test")

streampool_test(
    name = "sharing_test",
    size = "medium",
    srcs = glob([
        "*.cpp",
        "*.hpp",
    ]),
    deps = [
        "//backends/cuda:driver",
        "//src:internal",
        "//src/sharing",
        "//test/support",
        "//test/support:public_api",
    ],
)

cuda_stand_in_test(
    name = "sharing_on_stand_in",
    program = ":sharing_test",
)
