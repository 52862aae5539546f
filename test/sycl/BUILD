load("//toolchain/dpcpp:rules.bzl", "sycl_program", "sycl_run")

# `./dev sycl` runs these, under DPC++ on the CPU.

PROGRAMS = {
    "sycl": [
        "busy_test.cpp",
        "ordering_test.cpp",
        "pools_test.cpp",
        "usm_test.cpp",
    ],
    # These replace some of SYCL's own functions, for the whole program.
    "stand_in": [
        "stand_in.cpp",
        "stand_in_test.cpp",
    ],
}

[
    sycl_program(
        name = name,
        srcs = sources,
        hdrs = glob(["*.hpp"]) + [
            "//test/support:eventually.hpp",
            "//test/support:gate.hpp",
        ],
        linkopts = [
            "-lgtest_main",
            "-lgmock",
            "-lgtest",
        ],
    )
    for name, sources in PROGRAMS.items()
]

[
    sycl_run(
        name = name + "_test",
        is_test = True,
        program = ":" + name,
    )
    for name in PROGRAMS
]
