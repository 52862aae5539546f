# What fetch.sh unpacks. Only tests, examples and benchmarks use it.

package(default_visibility = ["//visibility:public"])

filegroup(
    name = "toolkit",
    srcs = glob(["fetched/toolkit/**"]),
)

cc_library(
    name = "cuda_runtime",
    srcs = ["fetched/toolkit/lib/libcudart_static.a"],
    hdrs = glob(["fetched/toolkit/include/**"]),
    includes = ["fetched/toolkit/include"],
    linkopts = [
        "-ldl",
        "-lrt",
        "-pthread",
    ],
)

cc_library(
    name = "older",
    hdrs = glob(["fetched/older/**"]),
    defines = ["LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE"],
    includes = ["fetched/older"],
    deps = [":cuda_runtime"],
)

# With RMM.
cc_library(
    name = "current",
    srcs = glob(["fetched/*.so"]),
    hdrs = glob(["fetched/current/**"]),
    includes = ["fetched/current"],
    deps = [":cuda_runtime"],
)
