load("//toolchain:rules.bzl", "streampool_test")

streampool_test(
    name = "statistics_test",
    srcs = glob([
        "*.cpp",
        "*.hpp",
    ]),
    deps = [
        "//pool/base",
        "//pool/provider",
        "//src:streampool",
        "//src/trace",
        "//test/support",
        "//test/support:public_api",
        "//toolchain:json",
    ],
)
