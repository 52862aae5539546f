load("//toolchain:rules.bzl", "streampool_test")

streampool_test(
    name = "graph_test",
    size = "medium",
    srcs = glob([
        "*.cpp",
        "*.hpp",
    ]),
    deps = [
        "//backends/cuda:driver",
        "//backends/sim",
        "//src:internal",
        "//test/support",
        "//test/support:current_context",
        "//test/support:public_api",
    ],
)
