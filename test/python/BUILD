load("//toolchain/python:pytest.bzl", "pytest_test")

exports_files(
    ["support.py"],
    visibility = ["//test:__subpackages__"],
)

pytest_test(
    name = "package_test",
    srcs = glob(
        ["test_*.py"],
        exclude = ["test_wheel.py"],
    ),
)

pytest_test(
    name = "cuda_test_on_stand_in",
    srcs = [
        "test_cuda.py",
        "test_cupy_allocator.py",
        "test_interrupts.py",
        "test_peers.py",
        "test_sharing.py",
    ],
    on_stand_in = True,
)

pytest_test(
    name = "wheel_test",
    srcs = ["test_wheel.py"],
    data = [
        "//:python_project",
        "//bench:traces",
        "//packaging:notices.sh",
        "//src:public_headers",
        "//toolchain:setup.sh",
        "//toolchain/python:wheel_scripts",
    ],
)
