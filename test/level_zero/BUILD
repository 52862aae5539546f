load("//toolchain:rules.bzl", "streampool_binary", "streampool_library")
load(":rules.bzl", "level_zero_test")

package(
    default_testonly = True,
    default_visibility = ["//test:__subpackages__"],
)

exports_files(["run_on_driver.sh"])

streampool_library(
    name = "counts",
    hdrs = [
        "counts.hpp",
        "fault.hpp",
    ],
    deps = [
        "//toolchain:dl",
        "//toolchain:level_zero_headers",
    ],
)

streampool_library(
    name = "newer_api",
    hdrs = ["newer_api.hpp"],
    deps = ["//toolchain:level_zero_headers"],
)

streampool_binary(
    name = "libze_test_driver.so",
    srcs = glob(["driver/*"]),
    # The engines' threads outlive the loader's dlclose.
    linkopts = ["-Wl,-z,nodelete"],
    linkshared = True,
    deps = [
        ":counts",
        ":newer_api",
        "//toolchain:level_zero_headers",
        "//toolchain:threads",
    ],
)

streampool_binary(
    name = "faults_program",
    srcs = ["faults_test.cpp"],
    deps = [
        ":counts",
        "//backends/level_zero:loader",
        "//src:streampool",
        "//test/support",
        "//toolchain:gtest_main",
    ],
)

level_zero_test(
    name = "faults_on_new_driver_test",
    # So that the loader lets in-order lists through.
    env = {"ZE_ENABLE_PARAMETER_VALIDATION": "0"},
    filter = "-*OnOld*",
    profile = "new,mixed_caps",
    program = ":faults_program",
)

level_zero_test(
    name = "faults_on_old_driver_test",
    filter = "*OnOld*:*/commands_*:*/relays_*",
    profile = "old,no_peer_access",
    program = ":faults_program",
)
