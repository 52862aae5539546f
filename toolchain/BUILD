# The system's libraries, which ./dev installs.

load(":precompile.bzl", "precompiled_header")
load(":rules.bzl", "TEST_COPTS", "in_own_workspace", "streampool_library")

package(default_visibility = ["//visibility:public"])

exports_files(["setup.sh"])

config_setting(
    name = "sanitizer",
    define_values = {"sanitizer": "true"},
)

cc_library(
    name = "benchmark",
    linkopts = [
        "-lbenchmark",
        # An installation bundles it there, with jemalloc.
        "-Wl,-rpath,$$ORIGIN/../lib/streampool",
        "-pthread",
    ],
)

cc_library(name = "cli11")

cc_library(
    name = "csv",
    # Static, so that the installed command runs where the package is missing.
    linkopts = ["-l:libcsv.a"],
)

cc_library(
    name = "dl",
    linkopts = ["-ldl"],
)

streampool_library(
    name = "fmt",
    srcs = ["fmt.cpp"],
)

cc_library(
    name = "gtest",
    testonly = True,
    linkopts = [
        "-lgmock",
        "-lgtest",
        "-pthread",
    ],
)

cc_library(
    name = "gtest_main",
    testonly = True,
    linkopts = ["-lgtest_main"],
    deps = [":gtest"],
)

# Replaces a program's malloc, so it is for programs only. Nothing need name one of its symbols,
# hence --no-as-needed.
cc_library(
    name = "jemalloc",
    linkopts = select({
        ":sanitizer": [],
        "//conditions:default": ["-Wl,--push-state,--no-as-needed,-ljemalloc,--pop-state"],
    }),
)

cc_library(name = "json")

# <level_zero/ze_api.h>. The loader is opened at run time, so nothing is linked.
cc_library(name = "level_zero_headers")

cc_library(
    name = "level_zero_loader",
    testonly = True,
    linkopts = ["-lze_loader"],
)

precompiled_header(
    name = "precompiled",
    testonly = True,
    copts = TEST_COPTS,
    header = "precompiled.hpp",
)

cc_library(
    name = "rapidcheck",
    testonly = True,
    linkopts = ["-lrapidcheck"],
)

cc_library(
    name = "threads",
    linkopts = ["-pthread"],
)

alias(
    name = "cuda_headers",
    actual = ":newest_cuda_headers" if in_own_workspace() else "@streampool_cuda_headers//:headers",
)

# ./dev fetches these from NVIDIA's wheels. The oldest serve only to check that the backend still
# compiles against them.
[
    cc_library(
        name = name,
        hdrs = [
            folder + "/cuda.h",
            folder + "/cudaTypedefs.h",
        ],
        includes = [folder],
    )
    for name, folder in [
        ("newest_cuda_headers", "cuda/13.0"),
        ("oldest_cuda_headers", "cuda/12.1"),
    ]
]
