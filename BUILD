alias(
    name = "streampool",
    actual = "//src:streampool",
    visibility = ["//visibility:public"],
)

exports_files(
    ["docs/knobs.md"],
    visibility = ["//test/config:__pkg__"],
)

filegroup(
    name = "docs",
    srcs = ["README.md"] + glob(["docs/*.md"]),
    visibility = ["//test/examples:__pkg__"],
)
