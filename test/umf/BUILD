load("//toolchain:rules.bzl", "streampool_test")

streampool_test(
    name = "umf_test",
    srcs = ["umf_test.cpp"],
    deps = [
        "//src:streampool",
        "//test/support:public_api",
        "//toolchain/umf",
    ],
)
