load("//toolchain:rules.bzl", "streampool_library")

exports_files(["notices.sh"])

# For the shared library alone: see the file.
streampool_library(
    name = "older_runtime",
    srcs = ["older_runtime.cpp"],
    linkopts = ["-Wl,--wrap=_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE"],
    visibility = ["//src:__pkg__"],
    alwayslink = True,
)
