load("//test/level_zero:rules.bzl", "level_zero_test")
load("//toolchain:rules.bzl", "streampool_binary")

streampool_binary(
    name = "program",
    testonly = True,
    srcs = [
        "fixture.cpp",
        "fixture.hpp",
        "lists_test.cpp",
        "memory_test.cpp",
    ],
    deps = [
        "//test/level_zero:counts",
        "//test/level_zero:newer_api",
        "//toolchain:gtest_main",
        "//toolchain:level_zero_loader",
    ],
)

level_zero_test(
    name = "new_driver_test",
    allow_violations = True,
    filter = "-*Profile.*",
    program = ":program",
)

[
    level_zero_test(
        name = profile + "_driver_test",
        allow_violations = True,
        filter = profile.capitalize() + "Profile.*",
        profile = profile,
        program = ":program",
    )
    for profile in [
        "bare",
        "ideal",
        "old",
    ]
]

level_zero_test(
    name = "switched_driver_test",
    filter = "SwitchedProfile.*",
    profile = "no_peer_access,implicit_residency,overcommit_pages,reuse_list_handles",
    program = ":program",
)

# The loader wraps every handle, as it does where there are several drivers.
level_zero_test(
    name = "wrapped_handles_test",
    allow_violations = True,
    env = {"ZE_ENABLE_LOADER_INTERCEPT": "1"},
    filter = "Import.*:Lists.Unordered*",
    program = ":program",
)
