alias(
    name = "streampool",
    actual = "//src:streampool",
    visibility = ["//visibility:public"],
)
