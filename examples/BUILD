load("//test/examples:rules.bzl", "example")

# Each checks its own results, and uses the host backend where there is no GPU. The docs quote each
# one: see test/examples/quotes_test.sh.
filegroup(
    name = "sources",
    srcs = glob([
        "*.c",
        "*.cpp",
        "*.cu",
    ]),
    visibility = ["//test/examples:__pkg__"],
)

[
    example(source)
    for source in glob([
        "*.c",
        "*.cpp",
    ])
]
