load("//toolchain:rules.bzl", "streampool_library")

# Errors, and what the handles and their states have in common.
streampool_library(
    name = "base",
    srcs = glob(["*.cpp"]),
    hdrs = glob(["*.hpp"]),
    visibility = [
        "//src:__pkg__",
        "//src/api:__pkg__",
        "//src/backend:__pkg__",
        "//src/c_api:__pkg__",
        "//src/cli:__pkg__",
        "//src/config:__pkg__",
        "//src/cuda:__pkg__",
        "//src/recording:__pkg__",
        "//src/report:__pkg__",
        "//src/runtime:__pkg__",
        "//src/sharing:__pkg__",
        "//src/trace:__pkg__",
        "//src/vm:__pkg__",
        "//test/busy:__pkg__",
        "//test/debug:__pkg__",
        "//test/graph:__pkg__",
        "//test/life:__pkg__",
        "//test/oracle:__pkg__",
        "//test/usm:__pkg__",
        "//test/virtual_memory:__pkg__",
    ],
    deps = [
        "//pool/base",
        "//pool/provider",
        "//src/include",
        "//toolchain:fmt",
    ],
    alwayslink = True,
)
