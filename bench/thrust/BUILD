load("//toolchain/cccl:rules.bzl", "cuda_object")

DEPS = [
    "//src:streampool",
    "//toolchain:benchmark",
    "//toolchain/cccl:current",
]

cuda_object(
    name = "sort_and_reduce",
    src = "sort_and_reduce.cu",
    copts = ["-O2"],
    deps = DEPS,
)

cc_binary(
    name = "thrust",
    srcs = [":sort_and_reduce"],
    deps = DEPS,
)
