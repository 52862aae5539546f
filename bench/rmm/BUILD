# Only `./dev bench` builds it, and only beside a GPU.
cc_binary(
    name = "shim.so",
    srcs = ["shim.cpp"],
    copts = ["-std=c++20"],
    linkshared = True,
    tags = ["manual"],
    deps = [
        "//src/bench:shim",
        "//toolchain/cccl:current",
    ],
)
