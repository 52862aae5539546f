load("//toolchain:rules.bzl", "streampool_binary")

streampool_binary(
    name = "streampool",
    srcs = glob(["*pp"]),
    visibility = ["//visibility:public"],
    deps = [
        "//src:streampool",
        "//src/backend",
        "//src/base",
        "//src/bench",
        "//src/config",
        "//src/report",
        "//src/runtime",
        "//src/trace",
        "//toolchain:benchmark",
        "//toolchain:cli11",
        "//toolchain:fmt",
        "//toolchain:jemalloc",
        "//toolchain:json",
    ],
)
