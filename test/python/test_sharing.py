"""Blocks in other processes, and what holds an address."""

import ctypes
import pickle

import pytest
from support import MIB, needs_gpu, python

import streampool
from streampool import (
    Buffer,
    Device,
    Error,
    ErrorCode,
    ImportedBlock,
    MemoryKind,
    PointerInfo,
    Pool,
    Queue,
    export_block,
    pointer_info,
)


@pytest.fixture(autouse=True)
def _let_the_stand_in_share(monkeypatch):
    monkeypatch.setenv("CUDA_STAND_IN_SHARES", "1")


@pytest.fixture(params=["host", pytest.param("cuda", marks=needs_gpu)])
def queue(request):
    return Queue(Device(request.param))


@pytest.fixture
def pool(queue):
    return Pool(queue.device(), "mapping=on")


def read(queue, address, size):
    result = ctypes.create_string_buffer(size)
    queue.copy(ctypes.addressof(result), address, size)
    queue.synchronize()
    return result.raw


def test_another_process_reads_and_writes_a_block(queue, pool):
    buffer = Buffer(3 * MIB, queue, pool=pool)
    queue.memset(buffer.data(), 1, buffer.size())
    queue.synchronize()
    code = """if 1:
        import sys, streampool
        with streampool.ImportedBlock(bytes.fromhex(sys.argv[1])) as block:
            queue = streampool.Queue(block.device())
            block.record_use(queue)
            queue.memset(block.data(), 2, 2)
            queue.copy(block.data() + 2, block.data() + block.size() - 1, 1)
            queue.memset(block.data() + 3, 3, 1)
            print(block.size())
    """
    assert python("-c", code, export_block(buffer.data() + 5).hex()).stdout == f"{3 * MIB}\n"
    assert read(queue, buffer.data(), 5) == bytes([2, 2, 1, 3, 1])


@pytest.mark.parametrize("form", [bytes, bytearray, memoryview])
def test_an_import_is_known_by_its_address_until_it_is_reset(queue, pool, form):
    buffer = Buffer(1000, queue, pool=pool)
    imported = ImportedBlock(form(export_block(buffer.data())), device=queue.device())
    address = imported.data()
    assert pointer_info(address + 9) == PointerInfo(
        MemoryKind.device, address, 1000, queue.device(), None
    )
    imported.reset()
    imported.reset()
    assert pointer_info(address) is None
    with pytest.raises(Error, match="has been reset"):
        imported.data()


def test_stale_and_damaged_exports_are_refused(queue, pool):
    buffer = Buffer(MIB, queue, pool=pool)
    address, exported = buffer.data(), export_block(buffer.data())
    buffer.reset()
    for call, code in [
        (lambda: ImportedBlock(exported), ErrorCode.invalid_pointer),
        (lambda: export_block(address), ErrorCode.invalid_pointer),
        (lambda: ImportedBlock(exported[:-1]), ErrorCode.invalid_argument),
        (lambda: ImportedBlock(b""), ErrorCode.invalid_argument),
    ]:
        with pytest.raises(Error) as raised:
            call()
        assert raised.value.code is code
    for wrong in (exported.hex(), len(exported)):
        with pytest.raises(TypeError):
            ImportedBlock(wrong)


def test_an_import_cannot_be_pickled(queue, pool):
    buffer = Buffer(MIB, queue, pool=pool)
    with pytest.raises(TypeError, match="another process"):
        pickle.dumps(ImportedBlock(export_block(buffer.data())))


def test_pointer_info_knows_live_blocks_alone(queue, pool):
    block = pool.allocate(1000, queue)
    expected = PointerInfo(MemoryKind.device, block, 1000, queue.device(), pool)
    assert pointer_info(block) == pointer_info(block + 999) == expected
    pool.deallocate(block, queue)
    assert [pointer_info(address) for address in (block, 0, id(pool))] == [None] * 3
    pinned = Buffer(8, queue, pool=queue.device().default_pool("host"))
    info = pointer_info(pinned.data())
    assert (info.kind, info.device) == (MemoryKind.host, None)


@needs_gpu
def test_a_legacy_handle_needs_plain_memory():
    queue = Queue(Device("cuda"))
    plain = Buffer(MIB, queue, pool=Pool(queue.device(), "mapping=off"))
    first, later = (streampool.legacy_ipc_handle(plain.data() + offset) for offset in (0, 7))
    assert (len(first.bytes), later.bytes, later.offset) == (64, first.bytes, first.offset + 7)
    mapped = Buffer(MIB, queue)
    with pytest.raises(Error) as raised:
        streampool.legacy_ipc_handle(mapped.data())
    assert raised.value.code is ErrorCode.unsupported
