"""A folder of the engine."""

load("//toolchain:rules.bzl", "streampool_library")

def engine_layer(name, deps, visibility):
    """All of the folder's sources as one library, which only `visibility` may include."""
    streampool_library(
        name = name,
        srcs = native.glob(["*.cpp"]),
        hdrs = native.glob(["*.hpp"]),
        visibility = visibility,
        deps = deps,
    )
    native.filegroup(
        name = name + "_sources",
        srcs = native.glob(["*pp"]),
        visibility = ["//test/oracle:__pkg__"],
    )
