load("//test/cuda_stand_in:rules.bzl", "cuda_stand_in_test")
load("//test/level_zero:rules.bzl", "level_zero_test")
load("//toolchain:rules.bzl", "streampool_test")

streampool_test(
    name = "debug_test",
    size = "medium",
    srcs = ["debug_test.cpp"],
    # So that reports can name the test's functions.
    linkopts = ["-rdynamic"],
    deps = [
        "//src:internal",
        "//src/base",
        "//src/runtime",
        "//test/support",
        "//test/support:public_api",
        "//test/trace:scratch_file",
    ],
)

cuda_stand_in_test(
    name = "debug_on_stand_in",
    program = ":debug_test",
)

level_zero_test(
    name = "debug_on_level_zero_test",
    size = "medium",
    # So that the loader lets in-order lists through.
    env = {"ZE_ENABLE_PARAMETER_VALIDATION": "0"},
    filter = "*/level_zero*",
    program = ":debug_test",
)

_ASAN = select({
    "//toolchain:sanitizer": [],
    "//conditions:default": ["-fsanitize=address"],
})

# A user's program: it has the sanitizer, and the installed library has not.
streampool_test(
    name = "asan_test",
    size = "medium",
    srcs = ["asan_test.cpp"],
    copts = _ASAN,
    jemalloc = False,
    linkopts = _ASAN,
    deps = [
        "//:streampool",
        "//test/support",
    ],
)

cuda_stand_in_test(
    name = "asan_on_stand_in",
    program = ":asan_test",
    versions = ["13.0"],
)
