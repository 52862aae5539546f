load("//test/cuda_stand_in:rules.bzl", "cuda_stand_in_test")
load("//toolchain:rules.bzl", "streampool_library", "streampool_test")

streampool_library(
    name = "recording",
    testonly = True,
    hdrs = ["recording.hpp"],
    visibility = ["//test/pause:__pkg__"],
    deps = [
        "//backends/cuda:driver",
        "//backends/sim",
        "//src:internal",
        "//src/base",
        "//src/runtime",
        "//test/support:current_context",
        "//toolchain:gtest",
    ],
)

streampool_test(
    name = "graph_test",
    size = "medium",
    srcs = glob(["*.cpp"]),
    deps = [
        ":recording",
        "//backends/cuda:driver",
        "//backends/sim",
        "//src:internal",
        "//src/base",
        "//src/runtime",
        "//test/support",
        "//test/support:current_context",
        "//test/support:public_api",
    ],
)

cuda_stand_in_test(
    name = "graph_on_stand_in",
    # Without cuCtxRecordEvent these wait for the whole context, and so for their own stalls.
    leave_out_by_version = {"12.1": [
        "*.MemoryGoesBackBehindAllTheDevicesWork/*",
        "*.MemoryIsStreamOrderedOutsideCaptures/*",
        "*.SurviveAQueueThatIsDroppedInTheCapture/*",
    ]},
    program = ":graph_test",
)
