load("//test/examples:rules.bzl", "example", "program_test")
load("//toolchain/cccl:rules.bzl", "cuda_object")

# Each checks its own results, and uses the host backend where there is no GPU. The docs quote each
# one: see test/examples/quotes_test.sh.
filegroup(
    name = "sources",
    srcs = glob([
        "*.c",
        "*.cpp",
        "*.cu",
    ]),
    visibility = ["//test/examples:__pkg__"],
)

[
    example(source = source)
    for source in glob([
        "*.c",
        "*.cpp",
    ])
]

THRUST_DEPS = [
    "//:streampool",
    "//toolchain/cccl:older",
]

cuda_object(
    name = "thrust_object",
    src = "thrust.cu",
    deps = THRUST_DEPS,
)

cc_binary(
    name = "thrust",
    srcs = [":thrust_object"],
    deps = THRUST_DEPS,
)

# It skips where there is no GPU.
program_test(
    name = "thrust_test",
    program = ":thrust",
)
