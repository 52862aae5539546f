import copy
import ctypes
import dataclasses
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import GIB, MIB, python

import streampool
from streampool import Capture, Device, ErrorCode, Event, Pool, Queue


@pytest.fixture
def sim():
    return Device("sim")


def test_importing_it_loads_no_array_library():
    loaded = python("-c", "import streampool, sys; print(*sys.modules)").stdout.split()
    assert not {"torch", "cupy", "numba", "numpy"} & set(loaded)


def test_a_device_describes_itself(sim):
    assert (sim.backend(), sim.ordinal(), sim.native()) == (streampool.Backend.sim, 0, 0)
    assert sim.memory_info().total_bytes == 80 * GIB
    assert sim.supports("host")
    assert sim.name()
    assert streampool.backend_info(streampool.Backend.host).device_count == 1


def test_handles_to_one_object_are_equal(sim):
    queue, pool = Queue(sim), Pool(sim, kind="host")
    assert {sim, Device("sim"), queue.device(), pool.device()} == {sim}
    assert Queue.wrap(sim, queue.native()) == queue != Queue(sim)
    assert sim.default_pool() == sim.default_pool() != sim.default_pool("host")
    assert pool.kind() is streampool.MemoryKind.host
    assert pool != sim


def test_host_queues_move_real_bytes():
    host = Device("host")
    pool, first, second = Pool(host), Queue(host), Queue(host)
    block, result = pool.allocate(MIB, first, 4096), ctypes.create_string_buffer(MIB)
    first.memset(block, 7, MIB)
    second.wait(first)
    second.copy(ctypes.addressof(result), block, MIB)
    pool.deallocate(block, second)
    event = second.record()
    event.synchronize()
    assert event.is_finished()
    assert block % 4096 == 0
    assert result.raw == b"\7" * MIB


def test_a_block_awaits_the_queues_that_use_it(sim):
    pool, owner, user = Pool(sim), Queue(sim), Queue(sim)
    block = pool.allocate(8 * MIB, owner)
    pool.record_use(block, user)
    user.memset(block, 0, MIB)
    pool.deallocate(block, owner)
    owner.synchronize()
    assert pool.stats().pending_bytes >= 8 * MIB
    user.synchronize()
    assert pool.trim() >= 8 * MIB
    assert pool.stats().reserved_bytes == 0


def test_statistics_and_snapshots(sim):
    pool, queue = Pool(sim), Queue(sim)
    block, other = pool.allocate(1000, queue), pool.allocate_sync(4 * MIB)
    pool.set_tag(block, "wéights")
    pool.deallocate_sync(other)
    stats, snapshot = pool.stats(), pool.snapshot()
    assert (stats.requested_bytes, stats.allocated_bytes, stats.allocations) == (1000, 1024, 2)
    assert stats.peak_allocated_bytes >= 4 * MIB
    assert snapshot.stats == stats
    assert sum(one.size for one in snapshot.blocks) == stats.reserved_bytes
    (live,) = (one for one in snapshot.blocks if one.state is streampool.BlockState.live)
    assert (live.address, live.requested_size, live.tag) == (block, 1000, "wéights")
    assert {one.id: one.native for one in snapshot.queues}[live.queue] == queue.native()
    assert {one.size: one.allocated_bytes for one in snapshot.buckets}[1024] == 1024
    assert pool.snapshot("counts").blocks == []
    assert (
        json.loads(streampool.to_json(snapshot))["stats"] == dataclasses.asdict(snapshot)["stats"]
    )
    assert "wéights" in streampool.to_leak_list(snapshot)
    assert f'pool="{snapshot.pool}"' in streampool.to_prometheus(pool.snapshot() for _ in [0])
    pool.reset_peaks()
    assert pool.stats().peak_allocated_bytes == 1024


def test_a_stitched_block_lists_its_pieces(sim):
    pool = Pool(sim)
    blocks = [pool.allocate_sync(16 * MIB) for _ in range(4)]
    for block in blocks[::2]:
        pool.deallocate_sync(block)
    stitched = pool.allocate_sync(32 * MIB)
    (info,) = (one for one in pool.snapshot().blocks if one.address == stitched and one.pieces)
    assert sorted(info.pieces) == [(block, 16 * MIB) for block in blocks[::2]]


def test_out_of_memory_is_a_memory_error_with_the_report(sim):
    pool = Pool(sim, "limit=8M")
    with pytest.raises(MemoryError, match=r"(?s)asked for 16777216 bytes.*what would help"):
        pool.allocate_sync(16 * MIB)
    pool.set_limit(streampool.no_limit)
    assert pool.limit() == streampool.no_limit
    assert pool.allocate_sync(16 * MIB) != 0


def test_pools_share_a_budget(sim):
    budget = streampool.Budget(16 * MIB)
    first, second = Pool(sim, budget=budget), Pool(sim, budget=budget)
    first.allocate_sync(12 * MIB)
    assert budget.reserved_bytes() == 12 * MIB
    with pytest.raises(streampool.OutOfMemory):
        second.allocate_sync(12 * MIB)
    budget.set_limit(24 * MIB)
    second.allocate_sync(12 * MIB)
    assert budget.limit() == budget.reserved_bytes()


def test_memory_goes_back_by_threshold_and_by_trim(sim):
    pool, queue = Pool(sim, "limit=1G"), Queue(sim)  # With so little room, pages are of 2 MiB.
    pool.deallocate(pool.allocate(64 * MIB, queue), queue)
    pool.set_release_threshold(32 * MIB)
    queue.synchronize()
    assert pool.stats().reserved_bytes == pool.release_threshold() == 32 * MIB
    assert pool.trim_to(8 * MIB) == 24 * MIB


@pytest.mark.parametrize("size", [None, 0, MIB, streampool.no_limit])
def test_max_pending_is_the_knob(sim, size):
    assert Pool(sim).max_pending() is None
    assert Pool(sim, "max_pending=none").max_pending() == streampool.no_limit
    pool = Pool(sim, "max_pending=4M")
    assert pool.max_pending() == 4 * MIB
    pool.set_max_pending(size)
    assert pool.max_pending() == size


def test_a_wrapped_event_is_waited_for(sim):
    pool, first, second = Pool(sim), Queue(sim), Queue(sim)
    first.memset(pool.allocate(MIB, first), 0, MIB)
    original = first.record()
    wrapped = Event.wrap(sim, original.native())
    assert wrapped.native() == original.native() != 0
    assert not wrapped.is_finished()
    second.wait(wrapped)
    second.synchronize()
    assert original.is_finished()
    del wrapped  # Before the event that it stands for.


def test_a_capture_is_announced_until_its_block_ends(sim):
    capture = Capture(sim)
    with pytest.raises(KeyError), capture, Capture(sim):
        raise KeyError
    with pytest.raises(streampool.Error, match="has ended"), capture:
        pass


def test_a_recording_ends_with_its_pool_and_replays(sim, tmp_path):
    trace = tmp_path / "run.csv"
    pool = Pool(sim, f'record="{trace}"')
    pool.deallocate_sync(pool.allocate_sync(6 * MIB))
    del pool
    assert trace.read_text().endswith("end,,,,\n")
    replay = python("-m", "streampool", "replay", trace, "--backend", "sim", "--json")
    assert json.loads(replay.stdout)["peak_reserved_bytes"] == 6 * MIB


def test_all_pools_lists_any_number(sim):
    pools = [Pool(sim) for _ in range(40)]
    assert streampool.all_pools()[-40:] == pools


def test_threads_share_a_pool(sim):
    pool = Pool(sim)

    def churn(size):
        queue = Queue(sim)
        for _ in range(200):
            pool.deallocate(pool.allocate(size, queue), queue)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(churn, [256, 4096, MIB, 3 * MIB]))
    assert (pool.stats().allocations, pool.stats().allocated_bytes) == (800, 0)


@pytest.mark.parametrize(
    ("call", "code", "words"),
    [
        (lambda pool: pool.allocate_sync(-1), "invalid_argument", "-1 is not from 0"),
        (lambda pool: pool.allocate_sync(2**64 + 8), "invalid_argument", "is not from 0"),
        (lambda pool: pool.allocate_sync(8, 3), "invalid_argument", "alignment"),
        (lambda pool: pool.deallocate_sync(4096), "invalid_pointer", "0x1000"),
        (lambda pool: pool.set_tag(0, "a\0b"), "invalid_argument", "NUL"),
        (lambda pool: Pool(pool.device(), "limt=1G"), "invalid_argument", "limit"),
        (lambda pool: Queue(pool.device()).memset(0, 256, 0), "invalid_argument", "to 255"),
        (lambda pool: pool.set_max_pending(-1), "invalid_argument", "-1 is not from 0"),
        (lambda pool: Event.wrap(pool.device(), 0), "invalid_argument", "null"),
        (lambda _: Capture(Device("host")), "unsupported", "cannot capture"),
        (lambda _: Device("sim", 2**32), "invalid_argument", "4294967296"),
        (lambda _: Device("gpu"), "invalid_argument", "choose from cuda"),
        (lambda _: Device(streampool.MemoryKind.host), "invalid_argument", "no Backend"),
    ],
)
def test_a_refusal_has_its_code_and_cause(sim, call, code, words):
    with pytest.raises(streampool.Error, match=words) as raised:
        call(Pool(sim))
    sent = pickle.loads(pickle.dumps(raised.value))
    assert (sent.code, str(sent)) == (ErrorCode[code], str(raised.value))


@pytest.mark.parametrize(
    "call",
    [
        lambda pool: pool.allocate(8, pool),
        lambda pool: pool.allocate(8, None),
        lambda pool: pool.allocate_sync(1.5),
        lambda pool: Pool(pool),
        lambda pool: Pool(pool.device(), streampool.MemoryKind.host),
        lambda pool: Queue(pool.device()).wait(pool),
        lambda pool: pool.set_max_pending(0.0),
        lambda pool: pool.set_out_of_memory_handler(True),
        lambda pool: Event.wrap(pool, 4096),
        lambda _: Event(),
        Capture,
        copy.copy,
        pickle.dumps,
    ],
)
def test_a_wrong_type_never_reaches_c(sim, call):
    with pytest.raises(TypeError):
        call(Pool(sim))
