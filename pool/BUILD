load("//toolchain:rules.bzl", "streampool_library")

streampool_library(
    name = "pool",
    srcs = glob(["**/*.cpp"]),
    hdrs = glob(["**/*.hpp"]),
    visibility = [
        "//bench:__pkg__",
        "//src:__subpackages__",
        "//test:__subpackages__",
    ],
    deps = [
        "//pool/base",
        "//pool/provider",
        "//toolchain:fmt",
        "//toolchain:threads",
    ],
)

filegroup(
    name = "sources",
    srcs = glob(["**/*pp"]),
    visibility = ["//test/oracle:__pkg__"],
)
