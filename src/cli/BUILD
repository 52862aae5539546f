load("//toolchain:rules.bzl", "streampool_binary", "streampool_library")

streampool_library(
    name = "format_bytes",
    hdrs = ["format_bytes.hpp"],
    visibility = ["//src/report:__pkg__"],
    deps = ["//toolchain:fmt"],
)

streampool_binary(
    name = "streampool",
    srcs = [
        "backends.hpp",
        "bench.cpp",
        "bench.hpp",
        "config.cpp",
        "config.hpp",
        "info.cpp",
        "info.hpp",
        "main.cpp",
        "replay.cpp",
        "replay.hpp",
        "report.cpp",
        "report.hpp",
        "trace_input.hpp",
        "tune.cpp",
        "tune.hpp",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":format_bytes",
        "//bench:suite",
        "//src:internal",
        "//src:streampool",
        "//src/report",
        "//src/trace:measure",
        "//src/trace:reader",
        "//src/trace:replay",
        "//src/trace:tuner",
        "//toolchain:benchmark",
        "//toolchain:cli11",
        "//toolchain:fmt",
        "//toolchain:jemalloc",
        "//toolchain:json",
    ],
)
