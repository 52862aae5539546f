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
