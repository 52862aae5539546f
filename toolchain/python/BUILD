package(default_visibility = ["//test:__subpackages__"])

exports_files(["run_pytest.sh"])

# ./dev makes the environment. Scripts follow this one file's link to it.
filegroup(
    name = "tools",
    srcs = glob(["venv/*.txt"]),
)

filegroup(
    name = "wheel_scripts",
    srcs = [
        "build_for_pip.sh",
        "hatch_hooks.py",
        "pack_wheel.sh",
    ],
)
