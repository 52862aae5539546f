"""Holds the package's enums to the headers, and the extension's types to the extension."""

import ast
import dataclasses
import inspect
import re
from pathlib import Path

import pytest

import streampool
from streampool import _native

HEADERS = "".join(path.read_text() for path in streampool.include_dir().glob("*/*.h"))
STUB = ast.parse(Path(streampool.__file__).with_name("_native.pyi").read_text())
ENUMS = {
    streampool.Backend: "STREAMPOOL_BACKEND_",
    streampool.BlockState: "STREAMPOOL_BLOCK_STATE_",
    streampool.SnapshotDetail: "STREAMPOOL_SNAPSHOT_DETAIL_",
    streampool.PauseMode: "STREAMPOOL_PAUSE_MODE_",
    streampool.ErrorCode: "STREAMPOOL_ERROR_",
    streampool.MemoryKind: "STREAMPOOL_MEMORY_KIND_",
}


@pytest.mark.parametrize("kind", ENUMS)
def test_an_enum_is_that_of_the_headers(kind):
    found = re.findall(ENUMS[kind] + r"(\w+) = (\d+)", HEADERS)
    expected = {name.lower(): int(value) for name, value in found if name != "OUT_OF_MEMORY"}
    assert {member.name: member.value for member in kind} == expected


def test_the_statistics_are_those_of_the_headers():
    struct = re.search(r"(?s)struct streampool_pool_stats_t \{(.*?)\}", HEADERS)[1]
    fields = set(re.findall(r"_t (\w+);", struct)) - {"struct_size"}
    assert {field.name for field in dataclasses.fields(streampool.PoolStats)} == fields


def test_the_version_is_that_of_the_headers():
    numbers = re.findall(r"#define STREAMPOOL_VERSION_(?:MAJOR|MINOR|PATCH) (\d+)", HEADERS)
    assert streampool.__version__ == ".".join(numbers)


def declared_names(node):
    names = {getattr(child, "name", None) for child in node.body}
    names |= {child.target.id for child in node.body if isinstance(child, ast.AnnAssign)}
    return {name for name in names if name and not name.startswith("_")}


def declared_parameters(function):
    arguments = function.args
    required = len(arguments.args) - len(arguments.defaults)
    return [
        *((one.arg, False, index < required) for index, one in enumerate(arguments.args)),
        *(
            (one.arg, True, default is None)
            for one, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
        ),
    ]


def actual_parameters(function):
    return [
        (one.name, one.kind is one.KEYWORD_ONLY, one.default is one.empty)
        for one in inspect.signature(getattr(function, "__func__", function)).parameters.values()
    ]


@pytest.mark.parametrize(
    "node", [STUB, *(node for node in STUB.body if isinstance(node, ast.ClassDef))]
)
def test_the_stub_has_the_extensions_names_and_parameters(node):
    owner = _native if node is STUB else getattr(_native, node.name)
    own = {
        name
        for name, value in vars(owner).items()
        if not name.startswith("_")
        and not inspect.ismodule(value)
        and (owner is not _native or getattr(value, "__module__", None) in (_native.__name__, None))
    }
    assert declared_names(node) == own
    for function in node.body:
        if isinstance(function, ast.FunctionDef) and function.name in own:
            actual = getattr(owner, function.name)
            if callable(actual):
                assert declared_parameters(function) == actual_parameters(actual), function.name
        elif getattr(function, "name", "") == "__init__" and node.name in streampool.__all__:
            assert declared_parameters(function)[1:] == actual_parameters(owner)
