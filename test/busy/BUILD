load("//test/cuda_stand_in:rules.bzl", "cuda_stand_in_test")
load("//toolchain:rules.bzl", "streampool_binary", "streampool_library", "streampool_test")

streampool_library(
    name = "kernels_ptx",
    testonly = True,
    hdrs = ["kernels_ptx.hpp"],
    visibility = ["//test/cuda_stand_in:__pkg__"],
)

streampool_library(
    name = "kernels",
    testonly = True,
    srcs = [
        "cuda_kernels.cpp",
        "host_kernels.cpp",
    ],
    hdrs = [
        "kernels.hpp",
        "native_queues.hpp",
    ],
    optimize = True,
    visibility = ["//test:__subpackages__"],
    deps = [
        ":kernels_ptx",
        "//backends/cuda:driver",
        "//src:internal",
        "//src/api",
        "//src/base",
        "//src/runtime",
        "//test/support:current_context",
    ],
)

streampool_library(
    name = "scenario",
    testonly = True,
    srcs = [
        "churn.cpp",
        "fixture.cpp",
        "handle_allocator.cpp",
        "overtaking.cpp",
        "reuse_counter.hpp",
    ],
    hdrs = [
        "allocator.hpp",
        "churn.hpp",
        "fixture.hpp",
        "handle_allocator.hpp",
        "overtaking.hpp",
        "queue_allocator.hpp",
        "unsafe_allocator.hpp",
    ],
    deps = [
        ":kernels",
        "//pool/base",
        "//pool/provider",
        "//src:internal",
        "//src/api",
        "//src/base",
        "//src/runtime",
        "//test/support",
        "//test/support:public_api",
        "//toolchain:cuda_headers",
        "//toolchain:fmt",
        "//toolchain:gtest",
    ],
)

streampool_test(
    name = "busy_test",
    size = "medium",
    srcs = ["busy_test.cpp"],
    deps = [
        ":scenario",
        "//toolchain:fmt",
    ],
)

streampool_test(
    name = "promised_test",
    size = "medium",
    srcs = ["promised_test.cpp"],
    deps = [":scenario"],
)

streampool_test(
    name = "aliases_test",
    srcs = ["aliases_test.cpp"],
    deps = [
        ":kernels",
        "//src:streampool",
        "//test/support:public_api",
    ],
)

streampool_binary(
    name = "soak",
    testonly = True,
    srcs = ["soak.cpp"],
    deps = [
        ":scenario",
        "//test/support",
        "//test/support:public_api",
        "//toolchain:fmt",
    ],
)

[
    sh_test(
        name = name,
        size = "medium",
        srcs = ["soak_test.sh"],
        args = ["$(rootpath %s)" % file for file in files],
        data = files,
    )
    for name, files in {
        "soak_on_host": [":soak"],
        "soak_on_stand_in": [
            ":soak",
            "//test/cuda_stand_in/driver:libcuda.so.1",
        ],
    }.items()
]

cuda_stand_in_test(
    name = "busy_on_stand_in",
    # Each churn moves about 60 GiB, so only three run. Raw streams take another path on 12.1.
    cases = [
        "*.KeepTheirBytesWhenDroppedWithWorkPending/cuda",
        "*.KeepTheirBytesWhenThePoolInsertsWaits/cuda",
        "*.LosesEveryScriptedRace/cuda",
        "BusyRawStreams.*/cuda",
    ],
    leave_out_by_version = {
        "12.1": ["BusyQueues.*"],
        "13.0": ["BusyRawStreams.*"],
    },
    program = ":busy_test",
)

cuda_stand_in_test(
    name = "promised_on_stand_in",
    program = ":promised_test",
    # It moves about 60 GiB.
    versions = ["13.0"],
)

cuda_stand_in_test(
    name = "aliases_on_stand_in",
    program = ":aliases_test",
)
