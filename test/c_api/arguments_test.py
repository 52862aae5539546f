#!/usr/bin/env python3
"""Gives every function of streampool.h each bad argument that its types allow.

The functions come from the header itself, so none can be left out. One with a new type of
argument fails here until `Samples` can make a good value of that type.
"""

# ruff: noqa: PT009
# It uses unittest, so that it needs nothing but Python.

import ctypes
import os
import re
import subprocess
import unittest
from pathlib import Path

INCLUDE = Path("src/include")
# In both streampool_status_t and cudaError_t.
INVALID = 1

# These have no status to give, and accept null.
WITHOUT_STATUS = {"cuda_alloc", "cuda_free", "free_text", "last_error", "version"}
# Typed pointers that the headers allow to be null.
OPTIONAL = {
    ("backend_info", "detail"),
    ("imported_block_create", "device"),
    ("pointer_info", "device"),
    ("pointer_info", "pool"),
    ("pool_bring_home", "moved_bytes"),
    ("pool_release_host_copy", "released_bytes"),
    ("pool_set_pause_callbacks", "after_resume"),
    ("pool_set_pause_callbacks", "before_pause"),
    ("pool_set_out_of_memory_handler", "handler"),
    ("pool_trim", "released_bytes"),
    ("pool_trim_to", "released_bytes"),
    ("set_call_site_callback", "callback"),
    ("set_log_callback", "callback"),
}
# Null may have a meaning for these, so it need only not crash.
UNTYPED = {"void*", "const void*", "const char*", "struct CUstream_st*"}
NUMBERS = {"size_t", "int", "_Bool", "uint8_t", "uint32_t", "uint64_t"}


def gcc(source, *flags):
    command = ["gcc", "-std=c99", f"-I{INCLUDE}", "-xc", "-", *flags]
    source = "#include <streampool/streampool.h>\n" + source
    return subprocess.check_output(command, input=source, text=True)


def split_parameters(text):
    return [tuple(one.strip().rsplit(" ", 1)) for one in text.split(",") if one != "void"]


def measure(structs):
    program = Path(os.environ["TEST_TMPDIR"], "sizes")
    prints = "".join(f'printf("%zu ", sizeof({name}));' for name in structs)
    gcc(f"#include <stdio.h>\nint main(void) {{ {prints} }}", "-o", program)
    return dict(zip(structs, map(int, subprocess.check_output(program).split()), strict=True))


HEADER = " ".join(gcc("", "-E", "-P").split())
FUNCTIONS = {
    name: split_parameters(parameters)
    for name, parameters in re.findall(r"\bstreampool_(\w+)\(([^)]*)\);", HEADER)
}
ENUMS = {
    name: {key: int(value) for key, value in re.findall(r"(\w+) = (\d+)", body)}
    for name, body in re.findall(r"enum (streampool_\w+) \{(.*?)\}", HEADER)
}
STRUCTS = measure(re.findall(r"struct (streampool_\w+) \{", HEADER))
OPTIONAL |= {(name, FUNCTIONS[name][0][1]) for name in FUNCTIONS if name.endswith("_release")}
CALLBACKS = set(re.findall(r"\(\*(streampool_\w+)\)", HEADER))
HANDLES = set(re.findall(r"typedef struct (streampool_\w+) \1;", HEADER))
OPS = "streampool_backend_ops_t"

# First, since its thread-local storage must be placed before the C++ runtime is used.
ctypes.CDLL("test/cuda_stand_in/driver/libcuda.so.1")
LIBRARY = ctypes.CDLL("src/libstreampool.so")
LIBRARY.streampool_last_error.restype = ctypes.c_char_p


def call(name, *arguments):
    """Gives the status and the message. Every argument travels as a word."""
    LIBRARY.streampool_pool_release_threshold(None, None)  # Replaces any earlier message.
    words = [ctypes.c_ssize_t(one) if isinstance(one, int) else one for one in arguments]
    status = getattr(LIBRARY, "streampool_" + name)(*words)
    return status, LIBRARY.streampool_last_error().decode()


def make(name, *arguments):
    handle = ctypes.c_void_p()
    status, message = call(name, *arguments, ctypes.byref(handle))
    assert status == 0, message
    return handle


def make_device(backend):
    return make("device_create", ENUMS["streampool_backend_t"]["STREAMPOOL_BACKEND_" + backend], 0)


def words(*first):
    """Memory for any result, struct or short array."""
    return (ctypes.c_size_t * 128)(*first)


class Samples:
    """Good arguments, on the host backend."""

    SIZE = 2 << 20

    def __init__(self):
        self.device = make_device("HOST")
        self.queue = make("queue_create", self.device)
        self.event = make("queue_record", self.queue)
        self.out_of_order_queue = make("out_of_order_queue_create", self.device)
        self.budget = make("budget_create", 8 * self.SIZE)
        self.pool = make("pool_create", self.device, 0, b"mapping=on")
        self.snapshot = make("pool_snapshot", self.pool, 0)
        self.address_range = make("address_range_create", self.device, 2 * self.SIZE, None)
        self.physical_memory = make("physical_memory_create", self.device, self.SIZE)
        self.mapping = make(
            "mapping_create",
            self.address_range,
            self.SIZE,
            self.physical_memory,
            0,
            self.SIZE,
            2,
        )
        self.growable_buffer = make("growable_buffer_create", self.SIZE, self.queue)
        self.block = make("pool_allocate", self.pool, self.SIZE, self.queue, 256)
        self.exported = words()
        self.export_size = make("export_block", self.block, self.exported, 256).value
        self.imported_block = make("imported_block_create", None, self.exported, self.export_size)
        self.graph_memory = make("graph_memory_create", self.pool)
        # The host has no graphs.
        self.capture = make("capture_create", make_device("SIM"))
        # It returns 0. One in Python could be freed before a queue comes to run it.
        self.callback = ctypes.CDLL(None).sched_yield

    def handle(self, name):
        return getattr(self, name.removeprefix("streampool_").removesuffix("_t"))

    def of(self, function, kind, name):
        if name == "exported":
            return self.exported
        if (function, name) == ("imported_block_create", "size"):
            return self.export_size
        base = kind.removeprefix("const ").split("*")[0]
        if kind in NUMBERS:
            sizes = {"size": self.SIZE, "alignment": 256}
            return 1 if name.endswith(("count", "capacity")) else sizes.get(name, 0)
        if kind in ENUMS:
            return 0
        if kind in CALLBACKS:
            return self.callback
        if kind in UNTYPED:
            return self.block if "void" in kind else None
        if base in HANDLES and kind.endswith("* const*"):
            return words(self.handle(base).value)
        if base in HANDLES and kind.count("*") == 1:
            return self.handle(base)
        if base in STRUCTS:
            return words(1 if base == OPS else STRUCTS[base])
        if (
            kind.endswith("**")
            or base in NUMBERS | set(ENUMS)
            or base == "struct CUmemPoolHandle_st"
        ):
            return words()
        raise NotImplementedError(f"there is no sample of {kind}")


class EveryFunction(unittest.TestCase):
    samples = Samples()

    def each(self, is_wanted):
        """Yields a function, a parameter's type and name, and a call with a value for that."""
        count = 0
        for function, parameters in FUNCTIONS.items():
            for index, (kind, name) in enumerate(parameters):
                if is_wanted(function, kind, name):
                    count += 1
                    yield function, kind, name, self.caller(function, index)
        self.assertGreater(count, 0)

    def caller(self, function, index):
        def call_with(value):
            print(function, index, value, flush=True)  # In case it crashes.
            arguments = [self.samples.of(function, *one) for one in FUNCTIONS[function]]
            arguments[index] = value
            return call(function, *arguments)

        return call_with

    def expect_refusal(self, function, name, outcome, cause):
        status, message = outcome
        with self.subTest(function=function, parameter=name):
            self.assertEqual(status, INVALID, message)
            self.assertRegex(message, f"^streampool_{function}: .*{cause}")

    def test_is_found_in_the_header_and_the_library(self):
        self.assertEqual(len(FUNCTIONS), HEADER.count('visibility("default")'))
        for name in FUNCTIONS:
            getattr(LIBRARY, "streampool_" + name)

    def test_refuses_a_null_handle_result_or_callback(self):
        def is_needed(function, kind, name):
            is_pointer = ("*" in kind and kind not in UNTYPED) or kind in CALLBACKS
            return (
                is_pointer and function not in WITHOUT_STATUS and (function, name) not in OPTIONAL
            )

        for function, _, name, call_with in self.each(is_needed):
            self.expect_refusal(function, name, call_with(None), "is null")

    def test_refuses_a_null_handle_in_an_array(self):
        for function, _, name, call_with in self.each(
            lambda _, kind, __: kind.endswith("* const*")
        ):
            self.expect_refusal(function, name, call_with(words(0)), "is null")

    def test_takes_null_where_the_header_allows_it(self):
        for function, _, name, call_with in self.each(lambda f, _, name: (f, name) in OPTIONAL):
            status, message = call_with(None)
            self.assertEqual(status, 0, f"{function} {name}: {message}")

    def test_survives_null_for_memory_or_text(self):
        self.samples = Samples()  # Those that succeed may free the block.
        for function, _, _, call_with in self.each(lambda _, kind, __: kind in UNTYPED):
            status, message = call_with(None)
            if function not in WITHOUT_STATUS and status != 0:
                self.assertRegex(message, f"^streampool_{function}: .")

    def test_refuses_a_wrong_enum_value(self):
        for function, kind, name, call_with in self.each(lambda _, kind, __: kind in ENUMS):
            for wrong in (-1, max(ENUMS[kind].values()) + 1, 2**31 - 1):
                self.expect_refusal(function, name, call_with(wrong), str(wrong))

    def test_refuses_a_struct_of_a_newer_version_or_of_none(self):
        def base_of(kind):
            return kind.removeprefix("const ").removesuffix("*")

        for function, kind, name, call_with in self.each(lambda _, k, __: base_of(k) in STRUCTS):
            size = STRUCTS[base_of(kind)]
            wrong = (
                {3: "newer", 0: "version"}
                if base_of(kind) == OPS
                else {size + 8: "newer", 0: "sizeof", size - 1: "sizeof"}
            )
            for first_word, cause in wrong.items():
                struct = words(first_word)
                self.expect_refusal(function, name, call_with(struct), cause)
                self.assertEqual(list(struct), list(words(first_word)))


class EveryEnum(unittest.TestCase):
    def test_has_the_names_and_numbers_of_the_cpp_one(self):
        cpp = "".join(path.read_text() for path in INCLUDE.glob("streampool/*.hpp"))
        cpp = re.sub("//.*", "", cpp)
        for name, values in ENUMS.items():
            if name == "streampool_status_t":
                continue
            stem = name.removesuffix("_t")
            cpp_name = stem.removeprefix("streampool_").title().replace("_", "")
            body = re.search(rf"enum class {cpp_name} \{{(.*?)\}}", cpp, re.DOTALL)[1]
            keys = [f"{stem}_{key}".upper() for key in re.findall(r"\w+", body)]
            self.assertEqual(values, {key: number for number, key in enumerate(keys)})


if __name__ == "__main__":
    unittest.main()
