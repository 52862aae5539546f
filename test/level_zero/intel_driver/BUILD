load("//test/level_zero:rules.bzl", "level_zero_test")
load("//toolchain:rules.bzl", "streampool_binary")
load(":rules.bzl", "intel_driver_test")

package(default_testonly = True)

exports_files(["run.sh"])

streampool_binary(
    name = "program",
    srcs = [
        "answers_test.cpp",
        "api_test.cpp",
    ],
    deps = [
        "//backends/level_zero:loader",
        "//src:streampool",
        "//test/support:public_api",
        "//toolchain:gtest_main",
    ],
)

# Posing as dg2 or pvc, the driver crashes in any program's copy or fill, and in a query about peers.
[
    intel_driver_test(
        name = product + "_test",
        env = env,
        filter = filter,
        product = product,
        program = ":program",
    )
    for product, filter, env in [
        (
            "dg1",
            "-Tiles.*:*PassesTheCap*",
            {"CreateMultipleRootDevices": "2"},
        ),
        ("dg2", "Answers.*:Memory.*", {}),
        (
            "pvc",
            "Answers.*:Memory.*:Tiles.*",
            {"CreateMultipleSubDevices": "2"},
        ),
    ]
]

# The same cases keep the test driver's profile true to the real one.
level_zero_test(
    name = "old_profile_test",
    profile = "old",
    program = ":program",
)
