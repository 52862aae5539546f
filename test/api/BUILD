load("//test/cuda_stand_in:rules.bzl", "cuda_stand_in_test")
load("//toolchain:rules.bzl", "streampool_test")

streampool_test(
    name = "api_test",
    size = "medium",
    srcs = glob([
        "*.cpp",
        "*.hpp",
    ]),
    # It reads the GPU's free memory, which other tests would move.
    tags = ["exclusive"],
    deps = [
        "//backends/cuda:driver",
        "//src:streampool",
        "//test/busy:kernels",
        "//test/support",
        "//test/support:current_context",
        "//test/support:public_api",
    ],
)

cuda_stand_in_test(
    name = "api_on_stand_in",
    leave_out = [
        # These move from several GiB to 100 GiB.
        "AMiss.TakesWhatAnIdleQueueHasCachedBeforeGrowing/*",
        "Ordering.AHostFarAheadDoesNotInflateThePeak/*",
        # On a busy machine, filling its blocks takes longer than max_wait.
        "Limits.DoNotCountIdleMemoryAgainstARequest/*",
    ],
    program = ":api_test",
)
