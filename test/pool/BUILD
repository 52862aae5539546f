load("//toolchain:rules.bzl", "streampool_library", "streampool_test")

streampool_library(
    name = "rig",
    testonly = True,
    hdrs = ["rig.hpp"],
    deps = [
        "//backends/sim",
        "//pool",
        "//toolchain:gtest",
    ],
)

streampool_test(
    name = "biased_lock_test",
    srcs = ["biased_lock_test.cpp"],
    optimize = True,
    deps = ["//pool/base"],
)

streampool_test(
    name = "engine_test",
    srcs = [
        "frameworks_test.cpp",
        "growth_pause_test.cpp",
        "heap_test.cpp",
        "moves_test.cpp",
        "ordering_test.cpp",
        "placement_test.cpp",
        "policy_test.cpp",
        "pressure_test.cpp",
        "quota_test.cpp",
        "slabs_test.cpp",
        "timelines_test.cpp",
        "windows_test.cpp",
        "workloads_test.cpp",
        "zones_test.cpp",
    ],
    deps = [
        ":rig",
        "//pool/heap",
        "//pool/pages",
        "//pool/policy",
        "//src/bench:one_off",
        "//test/support",
    ],
)
