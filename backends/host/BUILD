load("//toolchain:rules.bzl", "streampool_library")

streampool_library(
    name = "providers",
    srcs = [
        "commands.cpp",
        "fork_watch.cpp",
        "jemalloc_arena.cpp",
        "os.cpp",
        "page_copy.cpp",
        "page_file.cpp",
        "pages.cpp",
        "queues.cpp",
        "segments.cpp",
    ],
    hdrs = [
        "commands.hpp",
        "fork_watch.hpp",
        "jemalloc_arena.hpp",
        "os.hpp",
        "page_copy.hpp",
        "page_file.hpp",
        "pages.hpp",
        "queues.hpp",
        "segments.hpp",
        "types.hpp",
    ],
    visibility = ["//test/backends:__pkg__"],
    deps = [
        "//backends:common",
        "//backends:system_memory",
        "//backends:worker_thread",
        "//pool/base",
        "//pool/provider",
        "//toolchain:dl",
        "//toolchain:fmt",
        "//toolchain:threads",
    ],
)

streampool_library(
    name = "host",
    srcs = ["host_backend.cpp"],
    hdrs = ["host_backend.hpp"],
    visibility = [
        "//src:__subpackages__",
        "//test:__subpackages__",
    ],
    deps = [
        ":providers",
        "//pool/base",
        "//pool/provider",
    ],
)
