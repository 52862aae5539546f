package(default_visibility = [
    "//src/python:__pkg__",
    "//test:__subpackages__",
])

exports_files([
    "fetched/versions",
    "run_pytest.sh",
])

# extension_tools.sh fetches this and the next.
filegroup(
    name = "cython",
    srcs = glob(["fetched/cython/**"]),
)

cc_library(
    name = "headers",
    hdrs = ["limited_api.h"] + glob(["fetched/include/**"]),
    includes = ["fetched/include"],
)

# ./dev makes the environment. Scripts follow this one file's link to it.
filegroup(
    name = "tools",
    srcs = glob(["venv/*.txt"]),
)

filegroup(
    name = "wheel_scripts",
    srcs = [
        "build_for_pip.sh",
        "extension_tools.sh",
        "hatch_hooks.py",
        "pack_wheel.sh",
    ],
)
