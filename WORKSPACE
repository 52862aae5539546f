workspace(name = "streampool")

# Bazel would download these for its own use. Local stand-ins keep the build offline.
[
    local_repository(
        name = name,
        path = "toolchain/offline/" + name,
    )
    for name in [
        "bazel_skylib",
        "remote_coverage_tools",
        "rules_cc",
        "rules_java",
        "rules_python",
    ]
]
