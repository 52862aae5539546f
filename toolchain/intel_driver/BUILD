# What fetch.sh unpacks, which is nothing where apt does not offer it. Only tests use it.

filegroup(
    name = "libraries",
    testonly = True,
    srcs = glob(["fetched/lib/*"]),
    visibility = ["//test:__subpackages__"],
)
