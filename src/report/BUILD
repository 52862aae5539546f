load("//toolchain:rules.bzl", "streampool_library")

streampool_library(
    name = "report",
    srcs = glob(["*.cpp"]),
    hdrs = glob(["*.hpp"]),
    visibility = [
        "//src/cli:__pkg__",
        "//test/report:__pkg__",
    ],
    deps = [
        "//src:streampool",
        "//src/base",
        "//src/output",
        "//src/runtime",
        "//src/trace",
        "//toolchain:fmt",
    ],
)
