load("//toolchain:rules.bzl", "streampool_library")

package(default_visibility = [
    "//src:__subpackages__",
    "//test:__subpackages__",
])

streampool_library(
    name = "trace",
    hdrs = ["trace.hpp"],
)

streampool_library(
    name = "reader",
    srcs = [
        "columns.cpp",
        "columns.hpp",
        "error.cpp",
        "format.hpp",
        "knob_values.cpp",
        "line_reader.cpp",
        "line_reader.hpp",
        "number.cpp",
        "number.hpp",
        "own_format.cpp",
        "own_format.hpp",
        "reader.cpp",
        "rmm_format.cpp",
        "rmm_format.hpp",
        "row_splitter.cpp",
        "row_splitter.hpp",
        "slots.hpp",
        "trace_builder.cpp",
        "trace_builder.hpp",
    ],
    hdrs = [
        "error.hpp",
        "knob_values.hpp",
        "reader.hpp",
    ],
    deps = [
        ":trace",
        "//src/base",
        "//src/config",
        "//src/include",
        "//toolchain:csv",
        "//toolchain:fmt",
    ],
)

streampool_library(
    name = "replay",
    hdrs = [
        "allocator.hpp",
        "replay.hpp",
    ],
    deps = [
        ":trace",
        "//src:streampool",
    ],
)

streampool_library(
    name = "player",
    srcs = ["player.cpp"],
    hdrs = ["player.hpp"],
    deps = [
        ":trace",
        "//src:streampool",
        "//src/backend",
    ],
)

streampool_library(
    name = "measure",
    srcs = [
        "measure.cpp",
        "replay_pool.cpp",
    ],
    hdrs = [
        "measure.hpp",
        "replay_pool.hpp",
    ],
    deps = [
        ":player",
        ":reader",
        ":replay",
        ":trace",
        "//src:streampool",
        "//src/config",
        "//toolchain:fmt",
    ],
)

streampool_library(
    name = "tuner",
    srcs = [
        "trials.cpp",
        "tuner.cpp",
    ],
    hdrs = [
        "trials.hpp",
        "tuner.hpp",
    ],
    deps = [
        ":measure",
        ":reader",
        ":trace",
        "//src:streampool",
        "//src/config",
    ],
)
