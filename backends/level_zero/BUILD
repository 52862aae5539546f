load("//toolchain:rules.bzl", "streampool_library")

streampool_library(
    name = "loader",
    srcs = ["loader.cpp"],
    hdrs = [
        "loader.hpp",
        "types.hpp",
    ],
    visibility = ["//test:__subpackages__"],
    deps = [
        "//backends:common",
        "//pool/base",
        "//pool/provider",
        "//toolchain:dl",
        "//toolchain:fmt",
        "//toolchain:level_zero_headers",
        "//toolchain:threads",
    ],
)

_PARTS = [
    "commands",
    "context",
    "driver",
    "event_pool",
    "hardware",
    "health",
    "imports",
    "ledger",
    "list",
    "list_table",
    "mappings",
    "memory",
    "page_probe",
    "pages",
    "queues",
    "residency",
    "staged_copy",
    "task_thread",
]

streampool_library(
    name = "level_zero",
    srcs = [
        "level_zero_backend.cpp",
        "page_table.hpp",
    ] + [part + end for part in _PARTS for end in [
        ".cpp",
        ".hpp",
    ]],
    hdrs = ["level_zero_backend.hpp"],
    visibility = [
        "//src:__subpackages__",
        "//test:__subpackages__",
    ],
    deps = [
        ":loader",
        "//backends:common",
        "//backends:system_memory",
        "//backends:worker_thread",
        "//pool/base",
        "//pool/provider",
        "//toolchain:fmt",
        "//toolchain:threads",
    ],
)
