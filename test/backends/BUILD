load("//test/cuda_stand_in:rules.bzl", "cuda_stand_in_test")
load("//test/level_zero:rules.bzl", "level_zero_test")
load("//test/level_zero/intel_driver:rules.bzl", "intel_driver_test")
load("//toolchain:rules.bzl", "streampool_binary", "streampool_test")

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
        "//backends/custom",
        "//backends/host",
        "//backends/level_zero",
        "//backends/sim",
        "//pool/base",
        "//pool/provider",
        "//test/custom:test_backend",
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
        "cuda_faults_test.cpp",
        "cuda_fixture.cpp",
        "cuda_fixture.hpp",
        "cuda_memory_test.cpp",
        "cuda_peers_test.cpp",
        "cuda_pinned_test.cpp",
        "cuda_throttle_test.cpp",
    ],
    deps = [
        "//backends/cuda",
        "//backends/cuda:driver",
        "//backends/cuda:providers",
        "//src:streampool",
        "//test/cuda_stand_in/driver:control",
        "//test/support",
        "//toolchain:fmt",
    ],
)

streampool_test(
    name = "host_test",
    srcs = [
        "host_memory_test.cpp",
        "host_queues_test.cpp",
    ],
    deps = [
        "//backends:system_memory",
        "//backends:usable_cpus",
        "//backends/host",
        "//test/support",
        "//toolchain:dl",
    ],
)

streampool_binary(
    name = "level_zero_program",
    testonly = True,
    srcs = glob(["level_zero_*"]),
    linkopts = ["-Wl,--wrap=dlsym"],
    deps = [
        "//backends/level_zero",
        "//backends/level_zero:loader",
        "//pool/base",
        "//pool/provider",
        "//test/level_zero:counts",
        "//test/level_zero:newer_api",
        "//test/support",
        "//toolchain:gtest_main",
        "//toolchain:level_zero_headers",
    ],
)

# Debian 12's parameter validation refuses in-order lists, so those need a run without it. That run
# also has the loader wrap every handle, as it does where there are several drivers.
_IN_ORDER = {
    "ZE_ENABLE_LOADER_INTERCEPT": "1",
    "ZE_ENABLE_PARAMETER_VALIDATION": "0",
}

[
    level_zero_test(
        name = name,
        env = env,
        filter = filter,
        profile = profile,
        program = ":contract_test",
    )
    for name, profile, filter, env in [
        ("level_zero_contract_test", "new", "*/level_zero", {}),
        ("level_zero_in_order_contract_test", "new", "*/level_zero", _IN_ORDER),
        ("level_zero_ideal_contract_test", "ideal", "*PageContract*/level_zero", {}),
        ("level_zero_old_contract_test", "old", "*/level_zero", {}),
        # Importing throws on this driver.
        ("level_zero_bare_contract_test", "bare", "*/level_zero:-*ImportContract*", {}),
    ]
]

[
    level_zero_test(
        name = name,
        env = env,
        filter = filter,
        profile = profile,
        program = ":level_zero_program",
    )
    for name, profile, filter, env in [
        ("level_zero_test", "new,overcommit_pages", "-*OnIdeal*:*OnOld*:*OnBare*", {}),
        ("level_zero_in_order_test", "ideal,reuse_list_handles", "-*OnNew*:*OnOld*:*OnBare*", _IN_ORDER),
        ("level_zero_old_test", "old", "-*OnNew*:*OnIdeal*:*OnBare*:*Mapped*", {}),
        ("level_zero_bare_test", "bare", "*OnBare*", {}),
    ]
]

# The cases that need no command to run.
[
    intel_driver_test(
        name = "level_zero_contract_on_%s_test" % product,
        filter = ":".join(["*%s/level_zero" % case for case in [
            "/DeviceContract.*",
            ".ARangeKeepsItsBytesThroughImportAndRelease",
            "/KindContract.AbsurdSizesAreRefusedHarmlessly",
            "/KindContract.*Capabilit*",
            ".DeviceMemoryIsOneOfTheKinds",
            ".EachReportsItsMemory",
            ".ItsOwnQueuesHaveOneSpelling",
        ]]),
        product = product,
        program = ":contract_test",
    )
    for product in [
        "dg1",
        "dg2",
        "pvc",
    ]
]

streampool_test(
    name = "resident_memory_test",
    srcs = ["resident_memory_test.cpp"],
    linkopts = ["-Wl,--wrap=madvise"],
    deps = [
        "//backends/cuda:providers",
        "//test/support",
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

cuda_stand_in_test(
    name = "contract_on_stand_in",
    # Without cuCtxRecordEvent these block until their gates give up. cuda_test covers that path.
    leave_out_by_version = {"12.1": ["*.RecordAllCovers*"]},
    # CUDA has no sub-devices.
    may_skip = [
        "*.DevicesWithOneMemoryIdReachEachOthersMemory/*",
        "*.SubDevicesBelongToTheWholeDevice/*",
    ],
    program = ":contract_test",
)

cuda_stand_in_test(
    name = "cuda_on_stand_in",
    cases = ["*"],
    # Edges have data from CUDA 12.3.
    leave_out_by_version = {"12.1": ["*.AKernelThatMayStartEarly*"]},
    program = ":cuda_test",
)
