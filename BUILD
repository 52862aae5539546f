alias(
    name = "streampool",
    actual = "//src:shared",
    visibility = ["//visibility:public"],
)

alias(
    name = "streampool_static",
    actual = "//src:static",
    visibility = ["//visibility:public"],
)

exports_files(
    ["docs/knobs.md"],
    visibility = ["//test/config:__pkg__"],
)

filegroup(
    name = "docs",
    srcs = [
        "CHANGELOG.md",
        "README.md",
    ] + glob(["docs/*"]),
    visibility = ["//test:__subpackages__"],
)

filegroup(
    name = "python_project",
    srcs = [
        "README.md",
        "pyproject.toml",
    ],
    visibility = ["//test/python:__pkg__"],
)
