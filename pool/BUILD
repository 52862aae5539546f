load("//toolchain:rules.bzl", "streampool_library")

_BACKEND_HEADERS = [
    "backend.hpp",
    "descriptor.hpp",
    "failure.hpp",
    "log.hpp",
    "sharing.hpp",
    "undo.hpp",
    "units.hpp",
]

streampool_library(
    name = "backend",
    srcs = ["log.cpp"],
    hdrs = _BACKEND_HEADERS,
    visibility = [
        "//backends:__subpackages__",
        "//bench:__subpackages__",
        "//src:__subpackages__",
        "//test:__subpackages__",
    ],
)

streampool_library(
    name = "pool",
    srcs = glob(
        ["**/*.cpp"],
        exclude = ["log.cpp"],
    ),
    hdrs = glob(
        ["**/*.hpp"],
        exclude = _BACKEND_HEADERS,
    ),
    visibility = [
        "//bench:__pkg__",
        "//src:__pkg__",
        "//test:__subpackages__",
    ],
    deps = [
        ":backend",
        "//toolchain:fmt",
        "//toolchain:threads",
    ],
)

filegroup(
    name = "sources",
    srcs = glob(["**/*pp"]),
    visibility = ["//test/oracle:__pkg__"],
)
