alias(
    name = "streampool",
    actual = "//src:streampool",
    visibility = ["//visibility:public"],
)

exports_files(
    ["docs/knobs.md"],
    visibility = ["//test/config:__pkg__"],
)
