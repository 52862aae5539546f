load("//toolchain:rules.bzl", "streampool_library")

# The C++ API of virtual memory.
streampool_library(
    name = "vm",
    srcs = glob(["*.cpp"]),
    hdrs = glob(["*.hpp"]),
    visibility = [
        "//src:__pkg__",
        "//src/sharing:__pkg__",
    ],
    deps = [
        "//pool/base",
        "//pool/heap",
        "//pool/provider",
        "//src/base",
        "//src/include",
        "//src/runtime",
    ],
    alwayslink = True,
)
