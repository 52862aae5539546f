load("//test/cuda_stand_in:rules.bzl", "cuda_stand_in_test")
load("//test/level_zero:rules.bzl", "IN_ORDER_LISTS", "level_zero_test")
load("//toolchain:rules.bzl", "streampool_test")

streampool_test(
    name = "usm_test",
    size = "medium",
    srcs = glob([
        "*.cpp",
        "*.hpp",
    ]),
    deps = [
        "//backends/level_zero:loader",
        "//backends/sim",
        "//src:internal",
        "//src/base",
        "//src/runtime",
        "//test/support",
        "//test/support:public_api",
    ],
)

[
    level_zero_test(
        name = "on_%s_level_zero_test" % name,
        size = "medium",
        env = env,
        filter = filter,
        profile = profile,
        program = ":usm_test",
    )
    for name, profile, filter, env in [
        ("new", "new", "*/level_zero*", IN_ORDER_LISTS),
        # With no possible peer, the default pools map.
        ("lone", "new,no_peer_access", "*/level_zero:*/level_zero_device:-*WithPeerAccess*", IN_ORDER_LISTS),
        ("ideal", "ideal", "Addresses.*/level_zero", IN_ORDER_LISTS),
        ("old", "old", "*/level_zero*:-*OfStitched*:*OfMappings*:*OfAGrowable*", {}),
    ]
]

cuda_stand_in_test(
    name = "on_stand_in",
    program = ":usm_test",
)
