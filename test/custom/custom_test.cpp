// Devices behind streampool/backend.h, through the public API.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "streampool/streampool.hpp"
#include "test/custom/test_backend.hpp"
#include "test/support/gate.hpp"
#include "test/support/refusals.hpp"
#include "test/support/stall.hpp"

namespace streampool::test {
namespace {

using engine::kMiB;
using testing::HasSubstr;
using Ops = streampool_backend_ops_t;

class Custom : public testing::Test {
 protected:
  void SetUp() override {
    set_log_callback([this](std::string_view message) { log.append(message); });
  }

  void TearDown() override {
    set_log_callback({});
    EXPECT_EQ(backend.release_count, is_made_ ? 1 : 0);
    EXPECT_EQ(backend.calls_after_release, 0);
    EXPECT_EQ(backend.live_objects != 0, leaks);
  }

  Device make(const Ops& ops = TestBackend::ops_without_pages()) {
    const Device device = Device::custom(ops, &backend);
    is_made_ = true;
    return device;
  }

  /// Whether `action` reports the callback's failure. Afterwards the callback works again.
  testing::AssertionResult reports(const char* callback, const std::function<void()>& action) {
    backend.failing = callback;
    const testing::AssertionResult result = is_refused(
        ErrorCode::driver,
        std::string("`") + callback + "` of the backend mine failed: it was told to", action);
    backend.failing = "";
    return result;
  }

  TestBackend backend;
  std::string log;
  bool leaks = false;

 private:
  bool is_made_ = false;
};

TEST_F(Custom, DescribesItselfAndHasItsOwnKnobScope) {
  std::string name = "first";
  Ops ops = TestBackend::memory_ops();
  ops.name = name.c_str();
  ops.ordinal = 3;
  const Device device = make(ops);
  name = "other";
  EXPECT_EQ(to_string(device.backend()), "custom");
  EXPECT_EQ(device.name(), "first");
  EXPECT_EQ(device.native(), &backend);
  EXPECT_EQ(device.memory_info().total_bytes, Device(Backend::host).memory_info().total_bytes);
  EXPECT_EQ(Pool(device, "custom.limit=8M,cuda.limit=2M").limit(), 8 * kMiB);
  const Pool pool(device, "custom:3.limit=4M,custom:0.limit=2M");
  EXPECT_EQ(pool.limit(), 4 * kMiB);
  EXPECT_EQ(pool.snapshot().backend, Backend::custom);
  EXPECT_EQ(backend_info(Backend::custom).device_count, 0);
  EXPECT_TRUE(is_invalid("own callbacks", [] { Device(Backend::custom, 0); }));
}

TEST_F(Custom, OffersOnlyItsKindsAndNamesThemByNumber) {
  Ops ops = TestBackend::memory_ops();
  ops.kinds = STREAMPOOL_OFFERS_WRITE_COMBINED | STREAMPOOL_OFFERS_SHARED;
  const Device device = make(ops);
  EXPECT_TRUE(is_refused(ErrorCode::unsupported, "no device memory", [&] { Pool{device}; }));
  EXPECT_FALSE(device.supports(MemoryKind::host));
  for (const MemoryKind kind : {MemoryKind::write_combined, MemoryKind::shared}) {
    deallocate_sync(device.default_pool(kind).allocate_sync(1));
    EXPECT_EQ(backend.last_kind, static_cast<int>(kind));
  }
}

TEST_F(Custom, RefusesABadStructAndKeepsNoState) {
  const auto refuses = [&](std::string_view text, Ops ops, void (*spoil)(Ops&)) {
    spoil(ops);
    return is_invalid(text, [&] { make(ops); });
  };
  const Ops all = TestBackend::all_ops();
  const Ops plain = TestBackend::memory_ops();
  EXPECT_TRUE(refuses("no `version`", all, [](Ops& ops) { ops = {}; }));
  EXPECT_TRUE(refuses("newer than this library", all, [](Ops& ops) { ++ops.version; }));
  EXPECT_TRUE(refuses("unknown bits", all, [](Ops& ops) { ops.kinds |= 0x20; }));
  EXPECT_TRUE(refuses("negative", all, [](Ops& ops) { ops.ordinal = -1; }));
  EXPECT_TRUE(refuses("power of two", all, [](Ops& ops) { ops.granularity = 12288; }));
  EXPECT_TRUE(refuses("up to 2 MiB", all, [](Ops& ops) { ops.granularity = 4 * kMiB; }));
  EXPECT_TRUE(refuses("no device memory", all, [](Ops& ops) { ops.kinds = 2; }));
  EXPECT_TRUE(refuses("no queues", plain,
                      [](Ops& ops) { ops.submit = TestBackend::ops_without_pages().submit; }));
#define EXPECT_NEEDED(member) \
  EXPECT_TRUE(refuses("lacks `" #member "`", all, [](Ops& ops) { ops.member = {}; }))
  EXPECT_NEEDED(name);
  EXPECT_NEEDED(kinds);
  EXPECT_NEEDED(allocate);
  EXPECT_NEEDED(deallocate);
  EXPECT_NEEDED(memory_info);
  EXPECT_NEEDED(create_queue);
  EXPECT_NEEDED(destroy_queue);
  EXPECT_NEEDED(record_event);
  EXPECT_NEEDED(destroy_event);
  EXPECT_NEEDED(query_event);
  EXPECT_NEEDED(await_event);
  EXPECT_NEEDED(wait_event);
  EXPECT_NEEDED(granularity);
  EXPECT_NEEDED(reserve);
  EXPECT_NEEDED(unreserve);
  EXPECT_NEEDED(create_page);
  EXPECT_NEEDED(destroy_page);
  EXPECT_NEEDED(map);
  EXPECT_NEEDED(unmap);
  EXPECT_NEEDED(set_access);
  EXPECT_NEEDED(copy);
  EXPECT_NEEDED(fill);
}

TEST_F(Custom, WithoutQueuesAllWorkIsFinishedAtOnce) {
  const Device device = make(TestBackend::memory_ops());
  const Pool pool(device, "limit=2M,max_wait=0");
  const Queue first(device);
  const Queue second(device);
  EXPECT_NE(first, second);
  bool has_run = false;
  first.submit([&] { has_run = true; });
  EXPECT_TRUE(has_run);
  EXPECT_TRUE(first.record().is_finished());
  void* const block = pool.allocate(2 * kMiB, first);
  pool.deallocate(block, first);
  EXPECT_EQ(pool.allocate(2 * kMiB, second), block);
  pool.deallocate(block, second);
}

TEST_F(Custom, SaysWhatItCannotDo) {
  Ops ops = TestBackend::ops_without_pages();
  ops.submit = nullptr;
  ops.copy = nullptr;
  ops.fill = nullptr;
  const Device device = make(ops);
  const Queue queue(device);
  char byte = 0;
  EXPECT_TRUE(is_refused(ErrorCode::unsupported, "no `submit`", [&] { queue.submit([] {}); }));
  EXPECT_TRUE(is_refused(ErrorCode::unsupported, "nor fill", [&] { queue.memset(&byte, 1, 1); }));
  EXPECT_TRUE(is_refused(ErrorCode::unsupported, "nor fill",
                         [&] { std::ignore = Pool(device, "zero_init=true").allocate(1, queue); }));
  EXPECT_TRUE(is_refused(ErrorCode::unsupported, "map", [&] { Pool(device, "mapping=on"); }));
}

TEST_F(Custom, AStructOfVersionOneIsReadNoFurtherThanItsEnd) {
  Ops ops = TestBackend::all_ops();
  ops.version = 1;
  const Device device = make(ops);
  char byte = 0;
  EXPECT_TRUE(
      is_refused(ErrorCode::unsupported, "nor fill", [&] { Queue(device).memset(&byte, 1, 1); }));
  EXPECT_TRUE(virtual_memory_info(device).supported);
}

TEST_F(Custom, ItsPoolsPauseEvenAfterACopyHasFailed) {
  const Device device = make(TestBackend::all_ops());
  const Queue queue(device);
  const Pool pool(device, "mapping=on");
  const Buffer block(pool, 4, queue);
  queue.memset(block.data(), 7, 4);
  EXPECT_TRUE(reports("copy", [&] { pool.pause(); }));
  EXPECT_FALSE(pool.is_paused());
  pool.pause();
  EXPECT_TRUE(reports("copy", [&] { pool.resume(); }));
  EXPECT_EQ(pool.stats().reserved_bytes, 0U);
  pool.resume();
  EXPECT_EQ(*block.data<std::uint32_t>(), 0x07070707);
}

TEST_F(Custom, ItsCommandsClearAndCopyBlocks) {
  const Device device = make();
  const Queue queue(device);
  const Pool pool(device, "zero_init=true");
  void* block = pool.allocate(4, queue);
  queue.memset(block, 7, 4);
  std::uint32_t before = 0;
  queue.copy(&before, block, 4);
  pool.deallocate(block, queue);
  block = pool.allocate(4, queue);
  std::uint32_t after = 1;
  queue.copy(&after, block, 4);
  queue.synchronize();
  EXPECT_EQ(before, 0x07070707);
  EXPECT_EQ(after, 0);
  EXPECT_TRUE(reports("fill", [&] { queue.memset(block, 7, 4); }));
  EXPECT_TRUE(reports("copy", [&] { queue.copy(&after, block, 4); }));
  pool.deallocate(block, queue);
}

TEST_F(Custom, APoolDoesNotStitchPagesThatMapOnce) {
  Ops ops = TestBackend::all_ops();
  ops.maps_once = 1;
  const Pool pool(make(ops), "limit=48M");
  const std::array blocks{pool.allocate_sync(16 * kMiB), pool.allocate_sync(16 * kMiB),
                          pool.allocate_sync(16 * kMiB)};
  pool.deallocate_sync(blocks[0]);
  pool.deallocate_sync(blocks[2]);
  pool.deallocate_sync(pool.allocate_sync(32 * kMiB));
  EXPECT_EQ(pool.stats().stitches, 0);
  pool.deallocate_sync(blocks[1]);
}

TEST_F(Custom, AFullPoolPollsAnUnorderedQueueAndMakesNoneWaitForIt) {
  for (const bool is_unordered : {false, true}) {
    TestBackend own;
    Ops ops = TestBackend::ops_without_pages();
    if (is_unordered) ops.is_unordered = [](void*, void*) { return 1; };
    const Device device = Device::custom(ops, &own);
    const Pool pool(device, "limit=2M,max_wait=0");
    const Queue stalled(device);
    const Queue other(device);
    pool.deallocate(pool.allocate(2 * kMiB, other), other);
    other.synchronize();
    void* block = pool.allocate_sync(2 * kMiB);
    Gate gate;
    stalled.submit(gate.task());
    pool.deallocate(block, stalled);
    block = pool.try_allocate(2 * kMiB, other);
    EXPECT_EQ(block == nullptr, is_unordered);
    gate.open();
    stalled.synchronize();
    if (block == nullptr) block = pool.allocate(2 * kMiB, other);
    pool.deallocate(block, other);
  }
}

TEST_F(Custom, SharedMemoryThatMovesWholeIsPooledOnlyOnRequest) {
  Ops ops = TestBackend::memory_ops();
  ops.moves_shared_memory_whole = 1;
  const Device device = make(ops);
  const auto keeps = [](const Pool& pool) {
    pool.deallocate_sync(pool.allocate_sync(1));
    return pool.stats().reserved_bytes != 0;
  };
  EXPECT_FALSE(keeps(Pool(device, MemoryKind::shared)));
  EXPECT_TRUE(keeps(Pool(device, MemoryKind::shared, "pooling=true")));
  EXPECT_TRUE(keeps(Pool(device)));
}

TEST_F(Custom, AFrameworkCanWrapAQueueOfTheProgramsOwn) {
  const engine::QueueHandle native = backend.host->queues().create_queue();
  {
    const Queue queue = Queue::wrap_for_framework(make(), std::bit_cast<void*>(native), "mine");
    const Pool pool(queue.device());
    pool.deallocate(pool.allocate(1, queue), queue);
    EXPECT_EQ(pool.stats().allocations, 1);
  }
  backend.host->queues().destroy_queue(native);
}

TEST_F(Custom, MemoryBehindAStalledQueueServesNoOther) {
  for (const Ops& ops : {TestBackend::ops_without_pages(), TestBackend::all_ops()}) {
    backend.release_count = 0;
    const Device device = make(ops);
    const Pool pool(device, "limit=2M,max_wait=5ms");
    const Queue stalled(device);
    const Queue other(device);
    Stall stall(stalled);
    void* const block = pool.allocate(2 * kMiB, stalled);
    pool.deallocate(block, stalled);
    EXPECT_TRUE(runs_out("pending", [&] { std::ignore = pool.allocate_sync(2 * kMiB); }));
    EXPECT_EQ(pool.trim(), 0U);

    other.wait(stalled);
    EXPECT_EQ(pool.allocate(2 * kMiB, other), block);
    pool.deallocate(block, other);
    EXPECT_FALSE(other.record().is_finished());
    stall.end();
    other.synchronize();
    EXPECT_EQ(pool.trim(), 2 * kMiB);
  }
}

TEST_F(Custom, AWrappedQueueHoldsMemoryBackAfterItsHandleHasGone) {
  const Device device = make();
  const Queue native(Device{Backend::host});
  const Pool pool(device);
  Stall stall(native);
  void* const block = pool.allocate_sync(kMiB);
  pool.record_use(block, Queue::wrap(device, native.native()));
  pool.deallocate(block, Queue(device));
  EXPECT_EQ(pool.trim(), 0U);
  stall.end();
  native.synchronize();
  EXPECT_EQ(pool.trim(), 2 * kMiB);
}

TEST_F(Custom, PoolsStitchItsPages) {
  const Device device = make(TestBackend::all_ops());
  const Pool pool(device, "limit=16M");
  std::array<void*, 4> blocks{};
  for (void*& block : blocks) block = std::memset(pool.allocate_sync(4 * kMiB), 1, 4 * kMiB);
  pool.deallocate_sync(blocks[0]);
  pool.deallocate_sync(blocks[2]);
  void* const stitched = std::memset(pool.allocate_sync(8 * kMiB), 2, 8 * kMiB);
  EXPECT_EQ(pool.stats().stitches, 1U);
  for (void* const block : {blocks[1], blocks[3]}) {
    EXPECT_EQ(std::memchr(block, 2, 4 * kMiB), nullptr);
    pool.deallocate_sync(block);
  }
  pool.deallocate_sync(stitched);
}

TEST_F(Custom, TwoDevicesShareNothing) {
  TestBackend other_backend;
  const Device device = make(TestBackend::all_ops());
  const Device other = Device::custom(TestBackend::all_ops(), &other_backend);
  EXPECT_NE(device.default_pool(MemoryKind::host), other.default_pool(MemoryKind::host));
  EXPECT_TRUE(is_invalid("another device", [&] { Queue(device).wait(Queue(other)); }));
  const AddressRange range(device, 2 * kMiB);
  EXPECT_TRUE(is_invalid("not reserved on this device",
                         [&] { Mapping(range, 0, PhysicalMemory(other, 2 * kMiB)); }));
  Mapping mapping(range, 0, PhysicalMemory(device, 2 * kMiB), AccessMode::read);
  EXPECT_EQ(mapping.access(), AccessMode::read);
  EXPECT_TRUE(is_invalid("this device", [&] { mapping.set_access(AccessMode::read, other); }));
}

TEST_F(Custom, TheStateOutlivesEveryHandleAndBlock) {
  std::vector<void*> blocks;
  std::optional<Pool> pool(std::in_place, make(TestBackend::all_ops()));
  blocks.push_back(pool->allocate(100, Queue(pool->device())));
  blocks.push_back(Pool(pool->device(), "max_poolable_size=0").allocate_sync(100));
  blocks.push_back(pool->device().default_pool().allocate_sync(100));
  pool.reset();
  for (void* const block : blocks) {
    EXPECT_EQ(backend.release_count, 0);
    std::memset(block, 1, 100);
    deallocate_sync(block);
  }
}

TEST_F(Custom, TheLastHandleWaitsForPendingWork) {
  std::optional<Queue> queue(std::in_place, make());
  std::atomic<int> releases_seen = -1;
  const auto work = [&] {
    // Gives a release that comes too early the time to show it.
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    releases_seen = backend.release_count.load();
  };
  {
    const Pool pool(queue->device(), "max_wait=0");
    void* const block = pool.allocate(kMiB, *queue);
    queue->submit(work);
    pool.deallocate(block, *queue);
  }
  queue.reset();
  EXPECT_EQ(releases_seen, 0);
}

TEST_F(Custom, MisalignedMemoryIsGivenBackAndReported) {
  const Device device = make(TestBackend::all_ops());
  backend.skew = 64;
  for (const char* const knobs : {"mapping=on", "mapping=off", "max_poolable_size=0"}) {
    const Pool pool(device, knobs);
    EXPECT_TRUE(
        is_refused(ErrorCode::driver, "not aligned", [&] { std::ignore = pool.allocate_sync(1); }));
    EXPECT_EQ(backend.live_objects, 0);
  }
  backend.skew = 256;
  const Pool pool(device, "mapping=off");
  for (const std::size_t alignment : {std::size_t{256}, std::size_t{4096}, 2 * kMiB}) {
    void* const block = pool.allocate_sync(2 * kMiB, alignment);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(block) % alignment, 0U);
    pool.deallocate_sync(block);
  }
}

TEST_F(Custom, AFailureToGrowChangesNothing) {
  const Device device = make(TestBackend::all_ops());
  EXPECT_TRUE(reports("memory_info", [&] { Pool{device}; }));
  for (const char* const callback : {"allocate", "reserve", "create_page", "map", "set_access"}) {
    const Pool pool(device, callback == std::string_view("allocate") ? "mapping=off" : "");
    EXPECT_TRUE(reports(callback, [&] { std::ignore = pool.allocate_sync(kMiB); }));
    EXPECT_EQ(pool.stats().reserved_bytes, 0U);
    pool.deallocate_sync(std::memset(pool.allocate_sync(kMiB), 1, kMiB));
  }
}

TEST_F(Custom, AFailureToTellOfWorkFreesNothingEarly) {
  const Device device = make();
  EXPECT_TRUE(reports("create_queue", [&] { Queue{device}; }));
  const Pool pool(device, "limit=2M,max_wait=5ms");
  const Queue stalled(device);
  const Queue other(device);
  Stall stall(stalled);
  pool.deallocate(pool.allocate(2 * kMiB, stalled), stalled);
  const auto take = [&] { std::ignore = pool.allocate_sync(2 * kMiB); };
  EXPECT_TRUE(reports("submit", [&] { other.submit([] {}); }));
  EXPECT_TRUE(reports("record_event", [&] { stalled.synchronize(); }));
  EXPECT_TRUE(reports("await_event", [&] { stalled.synchronize(); }));
  EXPECT_TRUE(reports("query_event", take));
  EXPECT_TRUE(reports("wait_event", [&] { other.wait(stalled); }));
  EXPECT_TRUE(reports("wait_event", [&] { std::ignore = pool.allocate(2 * kMiB, other); }));
  EXPECT_TRUE(runs_out("pending", take));
  stall.end();
  stalled.synchronize();
  pool.deallocate_sync(pool.allocate_sync(2 * kMiB));
}

TEST_F(Custom, MemoryOfAQueueWhoseEndIsUnknownIsNeverReused) {
  leaks = true;
  const Pool pool(make(), "limit=2M,max_wait=5ms");
  std::optional<Queue> queue(std::in_place, pool.device());
  const Stall stall(*queue);
  pool.deallocate(pool.allocate(kMiB, *queue), *queue);
  pool.deallocate(pool.allocate(2 * kMiB, *queue), *queue);
  backend.failing = "record_event";
  queue.reset();
  backend.failing = "";
  EXPECT_THAT(log, HasSubstr("`record_event` of the backend mine failed"));
  EXPECT_TRUE(runs_out("pending", [&] { std::ignore = pool.allocate_sync(2 * kMiB); }));
}

TEST_F(Custom, AFailureToGiveBackIsReportedAndTheStateStillGoes) {
  leaks = true;
  const Pool pool(make());
  pool.deallocate_sync(pool.allocate_sync(kMiB));
  EXPECT_TRUE(reports("deallocate", [&] { pool.trim(); }));
  pool.deallocate_sync(pool.allocate_sync(kMiB));
  backend.failing = "deallocate";
}

}  // namespace
}  // namespace streampool::test
