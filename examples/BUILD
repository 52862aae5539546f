load("//test/examples:rules.bzl", "example", "program_test")
load("//toolchain/cccl:rules.bzl", "cuda_object")
load("//toolchain/dpcpp:rules.bzl", "sycl_program", "sycl_run")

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
    for source in glob(
        [
            "*.c",
            "*.cpp",
        ],
        exclude = ["sycl_*"],
    )
]

sycl_program(
    name = "sycl_temporaries",
    srcs = ["sycl_temporaries.cpp"],
)

sycl_run(
    name = "sycl_temporaries_test",
    is_test = True,
    program = ":sycl_temporaries",
)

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
