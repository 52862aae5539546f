# Every test rule depends on these two names, with or without coverage.
[
    filegroup(
        name = name,
        srcs = ["unsupported.sh"],
        visibility = ["//visibility:public"],
    )
    for name in [
        "coverage_report_generator",
        "lcov_merger",
    ]
]
