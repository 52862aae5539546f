load("//toolchain:rules.bzl", "streampool_binary", "streampool_library")
load(":rules.bzl", "IN_ORDER_LISTS", "level_zero_test")

package(
    default_testonly = True,
    default_visibility = ["//test:__subpackages__"],
)

exports_files([
    "README.md",
    "run_on_driver.sh",
])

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

streampool_binary(
    name = "intel_behaviour_program",
    srcs = ["intel_behaviour_test.cpp"],
    deps = [
        ":counts",
        "//backends/level_zero:loader",
        "//src:streampool",
        "//test/support",
        "//test/support:public_api",
        "//toolchain:gtest_main",
    ],
)

[
    level_zero_test(
        name = "faults_on_%s_test" % name,
        env = env,
        filter = filter,
        profile = profile,
        program = ":faults_program",
    )
    for name, profile, filter, env in [
        ("new_driver", "new,mixed_caps", "-*OnOld*:*/windows_*", IN_ORDER_LISTS),
        ("lone_gpu", "new,no_peer_access", "*/windows_*", IN_ORDER_LISTS),
        ("ideal_driver", "ideal,no_peer_access", "*/windows_*", IN_ORDER_LISTS),
        ("old_driver", "old", "*OnOld*:*/commands_*:*/relays_*", {}),
    ]
]

[
    level_zero_test(
        name = "intel_behaviour_on_%s_test" % name,
        env = env,
        filter = filter,
        # As on Intel's driver, a command needs no call to make its memory resident.
        profile = profile + ",implicit_residency",
        program = ":intel_behaviour_program",
    )
    for name, profile, filter, env in [
        ("new_driver", "new", "-On*", IN_ORDER_LISTS),
        ("lone_gpu", "new,no_peer_access", "OnLoneGpu.*:Mappings.*:Copies.*", {}),
        ("old_driver", "old", "-OnLoneGpu.*:Mappings*", {}),
    ]
]
