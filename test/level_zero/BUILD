load("//toolchain:rules.bzl", "streampool_binary", "streampool_library")

package(
    default_testonly = True,
    default_visibility = ["//test:__subpackages__"],
)

exports_files(["run_on_driver.sh"])

streampool_library(
    name = "counts",
    hdrs = ["counts.hpp"],
    deps = ["//toolchain:dl"],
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
