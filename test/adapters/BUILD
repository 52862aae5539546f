load("//test/cuda_stand_in:rules.bzl", "cuda_stand_in_test")
load("//toolchain:rules.bzl", "streampool_test")
load("//toolchain/cccl:rules.bzl", "cuda_object")

streampool_test(
    name = "host_test",
    srcs = ["host_test.cpp"],
    deps = [
        "//src:streampool",
        "//test/support:public_api",
    ],
)

cc_library(
    name = "stream_cases",
    testonly = True,
    hdrs = ["stream_cases.hpp"],
    deps = [
        "//src:streampool",
        "//test/support:public_api",
    ],
)

streampool_test(
    name = "older_cccl_test",
    srcs = ["older_cccl_test.cpp"],
    deps = [
        ":stream_cases",
        "//toolchain/cccl:older",
    ],
)

CURRENT_DEPS = [
    ":stream_cases",
    "//toolchain/cccl:current",
]

cuda_object(
    name = "current_cccl_object",
    testonly = True,
    src = "current_cccl_test.cu",
    deps = CURRENT_DEPS,
)

streampool_test(
    name = "current_cccl_test",
    srcs = [":current_cccl_object"],
    deps = CURRENT_DEPS,
)

[
    cuda_stand_in_test(
        name = name + "_on_stand_in",
        # These need the CUDA runtime, which takes only a real driver.
        leave_out = ["OnGpu.*"],
        program = ":%s_test" % name,
        versions = ["13.0"],
    )
    for name in [
        "host",
        "older_cccl",
        "current_cccl",
    ]
]
