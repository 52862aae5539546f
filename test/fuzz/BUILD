load("//toolchain:rules.bzl", "streampool_binary", "streampool_library", "streampool_test")

streampool_library(
    name = "targets",
    testonly = True,
    srcs = [
        "c_api.cpp",
        "c_calls.hpp",
        "entry.cpp",
        "knobs.cpp",
        "live_memory.hpp",
        "script.hpp",
        "traces.cpp",
    ],
    hdrs = ["targets.hpp"],
    deps = [
        "//backends/sim",
        "//src:internal",
        "//src:streampool",
        "//src/config",
        "//src/trace",
        "//toolchain:fmt",
    ],
)

streampool_test(
    name = "seeds_test",
    srcs = ["seeds_test.cpp"],
    data = glob(["seeds/**"]),
    deps = [":targets"],
)

# libFuzzer has its main(), so it builds only with clang and --config=fuzz, as in `./dev fuzz`.
streampool_binary(
    name = "fuzzer",
    testonly = True,
    linkopts = ["-fsanitize=fuzzer"],
    tags = ["manual"],
    deps = [":targets"],
)
