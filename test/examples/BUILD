exports_files(["run.sh"])

alias(
    name = "stand_in",
    testonly = True,
    actual = "//test/cuda_stand_in/driver:libcuda.so.1",
    visibility = ["//examples:__pkg__"],
)

sh_test(
    name = "quotes_test",
    size = "small",
    srcs = ["quotes_test.sh"],
    data = [
        "//:docs",
        "//examples:sources",
    ],
)

sh_test(
    name = "links_test",
    size = "small",
    srcs = ["links_test.sh"],
    data = [
        "//:docs",
        "//examples:sources",
        "//src:public_headers",
        "//test/level_zero:README.md",
    ],
)
