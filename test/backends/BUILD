load("//toolchain:rules.bzl", "streampool_test")

streampool_test(
    name = "contract_test",
    size = "medium",
    srcs = [
        "command_contract_test.cpp",
        "contract.cpp",
        "contract.hpp",
        "contract_device.cpp",
        "contract_device.hpp",
        "family_contract_test.cpp",
        "import_contract_test.cpp",
        "interop_contract_test.cpp",
        "kind_contract_test.cpp",
        "memory_contract_test.cpp",
        "queue_contract_test.cpp",
    ],
    visibility = ["//test:__subpackages__"],
    deps = [
        "//backends/cuda",
        "//backends/host",
        "//backends/sim",
        "//pool:backend",
        "//test/support",
    ],
)

streampool_test(
    name = "cuda_test",
    size = "medium",
    srcs = [
        "cuda_capture_test.cpp",
        "cuda_commands_test.cpp",
        "cuda_context_test.cpp",
        "cuda_fixture.cpp",
        "cuda_fixture.hpp",
        "cuda_memory_test.cpp",
        "cuda_peers_test.cpp",
    ],
    deps = [
        "//backends/cuda",
        "//backends/cuda:driver",
        "//backends/cuda:providers",
        "//test/support",
    ],
)

streampool_test(
    name = "host_test",
    srcs = [
        "host_memory_test.cpp",
        "host_queues_test.cpp",
    ],
    deps = [
        "//backends/host",
        "//backends/host:providers",
        "//test/support",
        "//toolchain:dl",
    ],
)

streampool_test(
    name = "sim_test",
    srcs = ["sim_test.cpp"],
    deps = [
        "//backends/sim",
        "//test/support",
    ],
)
