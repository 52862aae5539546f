load("//toolchain:rules.bzl", "streampool_binary", "streampool_library")

streampool_library(
    name = "control",
    testonly = True,
    hdrs = ["control.hpp"],
    visibility = ["//test:__subpackages__"],
    deps = ["//toolchain:cuda_headers"],
)

streampool_binary(
    name = "libcuda.so.1",
    testonly = True,
    srcs = glob([
        "*.cpp",
        "*.hpp",
    ]),
    # GCC 12's LeakSanitizer can crash on the dynamic thread-local storage of an opened library.
    copts = ["-ftls-model=initial-exec"],
    linkopts = [
        "-Wl,--version-script=$(location exports.lds)",
        "-Wl,-soname,libcuda.so.1",
        # Its threads outlive a dlclose.
        "-Wl,-z,nodelete",
    ],
    linkshared = True,
    visibility = ["//test:__subpackages__"],
    deps = [
        "exports.lds",
        "//toolchain:cuda_headers",
        "//toolchain:threads",
    ],
)
