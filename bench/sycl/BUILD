load("//toolchain/dpcpp:rules.bzl", "sycl_program", "sycl_run")

sycl_program(
    name = "program",
    srcs = ["beside_sycl.cpp"],
    copts = ["-O2"],
    linkopts = ["-lbenchmark"],
)

sycl_run(
    name = "sycl",
    program = ":program",
)
