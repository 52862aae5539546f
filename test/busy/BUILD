load("//toolchain:rules.bzl", "streampool_library", "streampool_test")

streampool_library(
    name = "kernels",
    testonly = True,
    srcs = [
        "cuda_kernels.cpp",
        "host_kernels.cpp",
        "kernels_ptx.hpp",
    ],
    hdrs = [
        "kernels.hpp",
        "native_queues.hpp",
    ],
    visibility = ["//test:__subpackages__"],
    deps = [
        "//backends/cuda:driver",
        "//src:internal",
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
        "//pool:backend",
        "//src:internal",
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
