# What fetch.sh unpacks. Only tests use it: the command opens UMF at run time.

package(default_visibility = ["//test:__subpackages__"])

filegroup(
    name = "libraries",
    srcs = glob(["fetched/lib/*"]),
)

cc_library(
    name = "umf",
    testonly = True,
    srcs = [":libraries"],
    hdrs = glob(["fetched/include/**"]),
    includes = ["fetched/include"],
    linkstatic = True,
)
