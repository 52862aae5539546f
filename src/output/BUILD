load("//toolchain:rules.bzl", "streampool_library")

# Writing to the files that users name.
streampool_library(
    name = "output",
    srcs = glob(["*.cpp"]),
    hdrs = glob(["*.hpp"]),
    visibility = [
        "//src:__pkg__",
        "//src/recording:__pkg__",
        "//src/report:__pkg__",
    ],
    deps = [
        "//pool/base",
    ],
    alwayslink = True,
)
