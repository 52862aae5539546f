load("//toolchain:rules.bzl", "streampool_library")

package(default_visibility = ["//backends:__subpackages__"])

streampool_library(
    name = "common",
    hdrs = [
        "extent_map.hpp",
        "failures.hpp",
        "recursive_mutex.hpp",
    ],
    deps = [
        "//pool/base",
        "//toolchain:fmt",
    ],
)

streampool_library(
    name = "control_groups",
    srcs = ["control_groups.cpp"],
    hdrs = ["control_groups.hpp"],
    visibility = ["//visibility:private"],
)

streampool_library(
    name = "usable_cpus",
    srcs = ["usable_cpus.cpp"],
    hdrs = ["usable_cpus.hpp"],
    visibility = [
        "//backends:__subpackages__",
        "//test:__subpackages__",
    ],
    deps = [":control_groups"],
)

streampool_library(
    name = "system_memory",
    srcs = ["system_memory.cpp"],
    hdrs = ["system_memory.hpp"],
    visibility = [
        "//backends:__subpackages__",
        "//test:__subpackages__",
    ],
    deps = [
        ":control_groups",
        "//pool/base",
        "//pool/provider",
    ],
)

streampool_library(
    name = "worker_thread",
    srcs = ["worker_thread.cpp"],
    hdrs = ["worker_thread.hpp"],
    deps = [
        ":common",
        "//toolchain:threads",
    ],
)
