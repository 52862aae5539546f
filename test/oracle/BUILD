load("//toolchain:rules.bzl", "streampool_binary", "streampool_library", "streampool_test")

streampool_library(
    name = "oracle",
    testonly = True,
    srcs = glob(
        ["*.cpp"],
        exclude = [
            "*_test.cpp",
            "main.cpp",
        ],
    ),
    hdrs = glob(["*.hpp"]),
    optimize = True,
    deps = [
        "//backends/sim",
        "//src:internal",
        "//src/base",
        "//src/runtime",
        "//toolchain:fmt",
    ],
    # For its operator new.
    alwayslink = True,
)

streampool_binary(
    name = "run",
    testonly = True,
    srcs = ["main.cpp"],
    deps = [
        ":oracle",
        "//toolchain:cli11",
    ],
)

streampool_test(
    name = "oracle_test",
    size = "medium",
    srcs = glob(["*_test.cpp"]),
    data = glob(["programs/*.txt"]),
    deps = [
        ":oracle",
        "//backends/sim",
        "//src:internal",
        "//src/base",
        "//src/runtime",
    ],
)

sh_test(
    name = "planted_bugs_have_places_test",
    size = "small",
    srcs = ["plant_bugs.py"],
    args = ["--check"],
    data = ["//pool:pool_sources"] + ["//pool/{0}:{0}_sources".format(layer) for layer in [
        "adaptors",
        "base",
        "caching",
        "debug",
        "device",
        "graph",
        "heap",
        "order",
        "overflow",
        "pages",
        "pause",
        "policy",
        "provider",
        "stack",
    ]],
)
