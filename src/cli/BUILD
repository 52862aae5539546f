load("//toolchain:rules.bzl", "streampool_binary")

streampool_binary(
    name = "streampool",
    srcs = [
        "backends.hpp",
        "bench.cpp",
        "bench.hpp",
        "config.cpp",
        "config.hpp",
        "format_bytes.hpp",
        "info.cpp",
        "info.hpp",
        "main.cpp",
        "replay.cpp",
        "replay.hpp",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//bench:suite",
        "//src:internal",
        "//src:streampool",
        "//src/trace:reader",
        "//src/trace:replay",
        "//toolchain:benchmark",
        "//toolchain:cli11",
        "//toolchain:fmt",
        "//toolchain:jemalloc",
        "//toolchain:json",
    ],
)
