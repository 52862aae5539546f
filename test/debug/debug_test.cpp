// The debug knob, as a program with bugs meets it.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "pool/device/side_queue.hpp"
#include "src/base/access.hpp"
#include "src/runtime/device_state.hpp"
#include "src/runtime/pool_state.hpp"
#include "streampool/log.hpp"
#include "streampool/streampool.hpp"
#include "test/support/on_backend.hpp"
#include "test/support/refusals.hpp"
#include "test/support/stall.hpp"
#include "test/trace/scratch_file.hpp"

#ifdef __SANITIZE_ADDRESS__
#define SKIP_IF_ASAN_SEES_IT_FIRST() GTEST_SKIP() << "AddressSanitizer would end the program"
#else
#define SKIP_IF_ASAN_SEES_IT_FIRST() (void)0
#endif

namespace streampool::test {

// Exported, so that stacks have their names.
[[gnu::visibility("default"), gnu::noinline]] void* make_block(const Pool& pool, std::size_t size,
                                                               const Queue& queue) {
  return pool.allocate(size, queue);
}
[[gnu::visibility("default"), gnu::noinline]] void drop_block(const Pool& pool, void* block,
                                                              const Queue& queue) {
  pool.deallocate(block, queue);
}

namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;
using Bytes = std::vector<std::uint8_t>;

void* at(void* block, std::ptrdiff_t offset) { return static_cast<std::byte*>(block) + offset; }

auto has_both_stacks() {
  return ContainsRegex("allocated at:.*test::make_block\\(.*freed at:.*test::drop_block\\(");
}

/// Fails a test that leaves a report unread.
class Debugging : public testing::Test {
 protected:
  void open(Backend backend) {
    need_device(backend);
    if (IsSkipped()) return;
    queues_ = {Queue(Device(backend)), Queue(Device(backend))};
    set_log_callback([this](std::string_view report) {
      const std::lock_guard lock(mutex_);
      reports_.emplace_back(report);
    });
  }
  void TearDown() override {
    for (const Queue& queue : queues_) queue.synchronize();
    set_log_callback({});
    EXPECT_THAT(reports(), IsEmpty());
  }

  [[nodiscard]] Device device() const { return a().device(); }
  [[nodiscard]] const Queue& a() const { return queues_[0]; }
  [[nodiscard]] const Queue& b() const { return queues_[1]; }

  /// Those since the last call.
  std::vector<std::string> reports() {
    const std::lock_guard lock(mutex_);
    return std::exchange(reports_, {});
  }
  Bytes read(const void* memory, std::size_t size) const {
    Bytes bytes(size);
    a().copy(bytes.data(), memory, size);
    a().synchronize();
    return bytes;
  }

 private:
  std::vector<Queue> queues_;
  std::mutex mutex_;
  std::vector<std::string> reports_;
};

class DebugBytes : public Debugging,
                   public testing::WithParamInterface<std::tuple<Backend, MemoryKind>> {
 protected:
  void SetUp() override { open(std::get<Backend>(GetParam())); }
  [[nodiscard]] Pool make_pool(const std::string& knobs = {}) const {
    return Pool(device(), std::get<MemoryKind>(GetParam()), "debug=true," + knobs);
  }
};

class DebugPools : public Debugging, public testing::WithParamInterface<Backend> {
 protected:
  void SetUp() override { open(GetParam()); }
  [[nodiscard]] Pool make_pool(const std::string& knobs = {}) const {
    return Pool(device(), "debug=true," + knobs);
  }
};

using DebugOnGpus = DebugPools;

TEST_P(DebugBytes, GuardsStartAtTheExactEndsAndKeepTheAlignment) {
  SKIP_IF_ASAN_SEES_IT_FIRST();
  for (const char* knobs : {"", "pooling=false", "mapping=off,quarantine=0"}) {
    const Pool pool = make_pool(knobs);
    for (const auto& [size, alignment] :
         {std::pair(1, 1), {1001, 4096}, {32768, 256}, {100'000, 2 << 20}}) {
      SCOPED_TRACE(testing::Message() << knobs << " " << size);
      void* const block = pool.allocate(size, a(), alignment);
      EXPECT_EQ(reinterpret_cast<std::uintptr_t>(block) % alignment, 0U);
      a().memset(at(block, -1), 0, size + 2);
      pool.deallocate(block, a());
      a().synchronize();
      EXPECT_THAT(reports(), ElementsAre(StartsWith("underrun: 1 byte changed at offset -1 of"),
                                         StartsWith("overrun: 1 byte changed at offset " +
                                                    std::to_string(size) + " of")));
    }
  }
}

TEST_P(DebugBytes, ANewBlockIsPoisonOrZeros) {
  for (const auto& [knobs, value] :
       {std::pair("quarantine=0", 0xFF), {"quarantine=0,zero_init=1", 0}}) {
    const Pool pool = make_pool(knobs);
    for (const bool is_synchronous : {false, true, false}) {
      void* const block = is_synchronous ? pool.allocate_sync(1001) : pool.allocate(1001, a());
      EXPECT_EQ(read(block, 1001), Bytes(1001, value));
      a().memset(block, 7, 1001);
      pool.deallocate(block, a());
      a().synchronize();
    }
  }
}

TEST_P(DebugBytes, AWriteJustBehindTheFreeIsReportedAsTheBlockLeavesQuarantine) {
  SKIP_IF_ASAN_SEES_IT_FIRST();
  const Pool pool = make_pool("quarantine=64K");
  Stall stall(a());
  void* const block = make_block(pool, 40'000, a());
  drop_block(pool, block, a());
  a().memset(at(block, 8), 0, 4);
  stall.end();
  EXPECT_EQ(read(block, 8), Bytes(8, 0xDD));
  EXPECT_THAT(reports(), IsEmpty());

  void* const next = pool.allocate(40'000, a());
  EXPECT_NE(next, block);
  pool.deallocate(next, a());
  a().synchronize();
  EXPECT_THAT(reports(),
              ElementsAre(AllOf(StartsWith("write after free: 4 bytes changed at offsets 8 to 11"),
                                has_both_stacks())));
}

TEST_P(DebugBytes, ChecksAndPoisonAwaitEveryQueueThatUsesTheBlock) {
  SKIP_IF_ASAN_SEES_IT_FIRST();
  const Pool pool = make_pool();
  const Buffer seen(pool, 1000, a());
  void* const block = make_block(pool, 1000, a());
  pool.set_tag(block, "weights");
  a().memset(block, 7, 1000);
  a().synchronize();
  Stall stall(b());
  pool.record_use(block, b());
  b().copy(seen.data(), block, 1000);
  b().memset(block, 0, 1004);
  drop_block(pool, block, a());
  EXPECT_FALSE(stall.is_over());
  EXPECT_THAT(reports(), IsEmpty());

  stall.end();
  b().synchronize();
  EXPECT_EQ(read(seen.data(), 1000), Bytes(1000, 7));
  EXPECT_THAT(reports(),
              ElementsAre(AllOf(StartsWith("overrun: 4 bytes changed at offsets 1000 to 1003 of "
                                           "the block of 1000 bytes"),
                                HasSubstr("(\"weights\")"), has_both_stacks())));
  EXPECT_EQ(read(block, 1000), Bytes(1000, 0xDD));
}

TEST_P(DebugBytes, APoolOverTheProgramsMemoryHasGuardsToo) {
  const Buffer memory(make_pool(), kMebibyte, a());
  a().synchronize();
  const Pool pool =
      Pool::over(device(), std::get<MemoryKind>(GetParam()), memory.data(), kMebibyte, "debug=1");
  for (int round = 0; round < 3; ++round) {
    void* const block = pool.allocate(600'000, a());
    EXPECT_EQ(pointer_info(at(block, 5))->base, block);
    a().memset(block, 0, 600'001);
    deallocate(block, a());
    a().synchronize();
    EXPECT_THAT(reports(), ElementsAre(StartsWith("overrun: 1 byte changed at offset 600000")));
  }
}

TEST_P(DebugPools, ADoubleFreeNamesTheAllocationAndTheFirstFree) {
  for (const char* knobs : {"", "quarantine=0", "quarantine=0,pooling=false"}) {
    const Pool pool = make_pool(knobs);
    void* const block = make_block(pool, 1000, a());
    EXPECT_TRUE(is_refused(ErrorCode::invalid_pointer, "test::make_block(",
                           [&] { pool.deallocate(at(block, 8), a()); }));
    EXPECT_TRUE(is_refused(ErrorCode::invalid_pointer, "256 bytes before the block",
                           [&] { pool.deallocate(at(block, -256), a()); }));
    drop_block(pool, block, a());
    a().synchronize();
    EXPECT_THAT([&] { pool.deallocate(block, a()); },
                testing::ThrowsMessage<Error>(AllOf(HasSubstr("double free"), has_both_stacks())));
  }
}

TEST_P(DebugPools, LeaksAreGroupedByStackWhenThePoolIsDropped) {
  std::vector<void*> blocks;
  {
    const Pool pool = make_pool();
    for (std::size_t size = 100; size <= 300; size += 100) {
      blocks.push_back(make_block(pool, size, a()));
    }
    blocks.push_back(pool.allocate_sync(5000));
    pool.deallocate(pool.allocate(70, a()), a());
  }
  EXPECT_THAT(reports(),
              ElementsAre(ContainsRegex("^leak: 5600 bytes in 4 blocks still live .* dropped\n"
                                        "  5000 bytes in 1 block, .*\n"
                                        "  600 bytes in 3 blocks, .*test::make_block\\(")));
  // Each of these makes a handle and drops it, which must not report them again.
  for (void* const block : blocks) pointer_info(block)->pool->deallocate(block, a());
}

TEST_P(DebugPools, ALeakIsReportedWhateverItsTagAndAGraphsMemoryIsNot) {
  void* leaked = nullptr;
  {
    const Pool pool = make_pool();
    const GraphMemory memory(pool);
    void* const of_graph = memory.allocate(1000, a());
    leaked = pool.allocate_sync(5000);
    pool.set_tag(leaked, "graph memory");
    const auto is_tagged = testing::Field(&BlockInfo::tag, "graph memory");
    EXPECT_THAT(pool.snapshot().blocks, testing::Contains(is_tagged).Times(2));
    detail::Access::state(pool)->engine().stack().report_on_drop();
    EXPECT_THAT(reports(), ElementsAre(StartsWith("leak: 5000 bytes in 1 block still live")));
    pool.deallocate(of_graph, a());
  }
  deallocate_sync(leaked);
}

TEST_P(DebugPools, QuarantineGivesWayToTrimsLimitsAndOtherPools) {
  for (const char* knobs : {"", "pooling=false"}) {
    const Budget budget(16 * kMebibyte);
    const Pool pool(device(), budget, std::string("debug=true,") + knobs);
    for (int round = 0; round < 3; ++round) pool.deallocate(pool.allocate(9 * kMebibyte, a()), a());
    const Pool other(device(), budget);
    other.deallocate_sync(other.allocate_sync(12 * kMebibyte));
    pool.deallocate(pool.allocate(1000, a()), a());
    a().synchronize();
    EXPECT_NE(pool.trim(), 0U);
    EXPECT_EQ(pool.stats().reserved_bytes, 0U);
  }
}

TEST_P(DebugPools, WhatTheOutOfMemoryHandlerFreesIsReused) {
  const Pool pool = make_pool("limit=16M");
  void* spare = pool.allocate(9 * kMebibyte, a());
  pool.set_out_of_memory_handler([&](std::size_t /*size*/) {
    pool.deallocate(spare, a());
    return std::exchange(spare, nullptr) != nullptr;
  });
  const Buffer buffer(pool, 9 * kMebibyte, a());
  EXPECT_TRUE(runs_out("", [&] { std::ignore = pool.allocate(9 * kMebibyte, a()); }));
}

TEST_P(DebugPools, AStalledQueueStillReusesItsOwnMemoryAtALimit) {
  const Pool pool = make_pool("limit=16M,max_wait=0");
  const Stall stall(a());
  for (int round = 0; round < 3; ++round) pool.deallocate(pool.allocate(9 * kMebibyte, a()), a());
  EXPECT_FALSE(stall.is_over());
  EXPECT_THAT(reports(), ElementsAre(HasSubstr("reused unchecked")));
  EXPECT_TRUE(runs_out("", [&] { std::ignore = pool.allocate_sync(9 * kMebibyte); }));
}

// As when it shares a hardware queue with a stream that the program has stalled.
TEST_P(DebugOnGpus, ChecksArePutOffWhileTheirQueueIsHeldUp) {
  const Pool pool = make_pool("max_wait=0");
  detail::DeviceState& state = *detail::Access::state(device());
  const engine::QueueHandle side_queue = state.engine().side_queue().handle();
  void* const block = pool.allocate(1000, a());
  a().memset(block, 0, 1001);
  Gate gate;
  state.queues().submit(side_queue, gate.task());
  pool.deallocate(block, a());
  a().synchronize();
  EXPECT_EQ(pool.trim(), 0U);
  EXPECT_THAT(reports(), IsEmpty());

  gate.open();
  state.queues().synchronize(side_queue);
  EXPECT_NE(pool.trim(), 0U);
  EXPECT_THAT(reports(), ElementsAre(StartsWith("overrun")));
}

TEST_P(DebugPools, LookUpsAndStatisticsShowTheProgramsBlocks) {
  for (const char* knobs : {"", "pooling=false"}) {
    const Pool pool = make_pool(knobs);
    const auto expect_sums = [&](std::size_t requested) {
      const Snapshot snapshot = pool.snapshot();
      std::size_t reserved = 0;
      std::size_t allocated = 0;
      for (const BlockInfo& info : snapshot.blocks) {
        reserved += info.size;
        allocated += info.state == BlockState::live ? info.size : 0;
      }
      EXPECT_EQ(snapshot.stats.reserved_bytes, reserved);
      EXPECT_EQ(snapshot.stats.allocated_bytes, allocated);
      EXPECT_EQ(snapshot.stats.requested_bytes, requested);
    };
    void* const block = pool.allocate(50'001, a(), 4096);
    pool.set_tag(block, "weights");
    EXPECT_EQ(pointer_info(at(block, 50'000))->base, block);
    EXPECT_EQ(pointer_info(block)->size, 50'001U);
    EXPECT_FALSE(pointer_info(at(block, -1)) || pointer_info(at(block, 50'001)));
    EXPECT_THAT(pool.snapshot().blocks,
                testing::Contains(AllOf(testing::Field(&BlockInfo::address, block),
                                        testing::Field(&BlockInfo::tag, "weights"))));
    expect_sums(50'001);

    Stall stall(a());
    pool.deallocate(block, a());
    EXPECT_FALSE(pointer_info(block));
    EXPECT_GE(pool.stats().pending_bytes, 50'001U);
    expect_sums(0);
    stall.end();
    a().synchronize();
    EXPECT_EQ(pool.stats().pending_bytes + pool.stats().allocated_bytes, 0U);
    expect_sums(0);
  }
}

TEST_P(DebugPools, ARecordingHasTheProgramsSizes) {
  // Emptied, since an earlier run's would be moved aside, which is logged.
  const std::string path = scratch_file("", "debug_" + std::string(to_string(GetParam())) + ".csv");
  {
    const Pool pool = make_pool("record=" + path);
    pool.deallocate_sync(pool.allocate_sync(1001));
  }
  std::ifstream file(path);
  const std::string trace(std::istreambuf_iterator<char>(file), {});
  const std::size_t start = trace.find("\nalloc,") + 6;
  const std::string block = trace.substr(start, trace.find('\n', start) - start);
  EXPECT_THAT(block, testing::EndsWith(",1001,host,"));
  EXPECT_THAT(trace, HasSubstr("\nfree" + block));
}

TEST_P(DebugPools, ThreadsThatMakeNoMistakeGetNoReport) {
  const Pool pool = make_pool("limit=12M,quarantine=1M");
  const auto churn = [&](const Queue& own, const Queue& other) {
    for (std::size_t round = 1; round <= 100; ++round) {
      const std::size_t size = (round * round * 7919 % (round % 4 == 0 ? 400'000 : 3000)) + 1;
      void* const block = pool.allocate(size, own);
      own.memset(block, 1, size);
      if (round % 3 == 0) {
        other.wait(own.record());
        pool.record_use(block, other);
        other.memset(block, 2, size);
      }
      round % 6 == 1 ? pool.deallocate_sync(block) : pool.deallocate(block, own);
      if (round % 40 == 0) pool.trim();
    }
  };
  const std::jthread thread([&] { churn(a(), b()); });
  churn(b(), a());
}

INSTANTIATE_TEST_SUITE_P(
    All, DebugBytes,
    testing::Combine(testing::Values(Backend::host, Backend::cuda, Backend::level_zero),
                     testing::Values(MemoryKind::device, MemoryKind::host,
                                     MemoryKind::write_combined, MemoryKind::shared,
                                     MemoryKind::read_only_shared)),
    [](const auto& info) {
      return std::string(to_string(std::get<Backend>(info.param))) + "_" +
             std::string(to_string(std::get<MemoryKind>(info.param)));
    });
INSTANTIATE_TEST_SUITE_P(All, DebugPools,
                         testing::Values(Backend::host, Backend::sim, Backend::cuda,
                                         Backend::level_zero),
                         OnBackend::name);

INSTANTIATE_TEST_SUITE_P(All, DebugOnGpus, testing::Values(Backend::cuda, Backend::level_zero),
                         OnBackend::name);

using DebugExit = OnBackend;

/// In a process of its own, whose default pools have the knob.
template <typename Matcher>
void expect_at_exit(void (*program)(const Queue&), Backend backend, const Matcher& matcher) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(
      {
        setenv("STREAMPOOL_CONF", "debug=true", 1);
        program(Queue(Device(backend)));
        std::exit(0);
      },
      testing::ExitedWithCode(0), matcher);
}

TEST_P(DebugExit, ReportsTheDamageAndLeaksOfDefaultPools) {
  SKIP_IF_ASAN_SEES_IT_FIRST();
  expect_at_exit(
      [](const Queue& queue) {
        queue.memset(allocate(123, MemoryKind::device, queue), 0, 124);
        void* const freed = allocate(77, MemoryKind::device, queue);
        deallocate(freed, queue);
        queue.memset(freed, 0, 1);
        queue.synchronize();
      },
      GetParam(),
      AllOf(HasSubstr("streampool: overrun: 1 byte changed at offset 123"),
            HasSubstr("streampool: write after free: 1 byte changed at offset 0"),
            ContainsRegex("streampool: leak: 123 bytes in 1 block still live .* at exit")));
}

TEST_P(DebugExit, LeavesOutAParentsBlocksAndThoseThatStaticObjectsFree) {
  expect_at_exit(
      [](const Queue& queue) {
        // Older than the pool, and so run after any exit handler of the pool's.
        static void* block = nullptr;
        std::ignore = std::atexit([] { deallocate_sync(block); });
        block = allocate(123, MemoryKind::device, queue);
        queue.synchronize();
        if (fork() == 0) {
          block = nullptr;
          const Pool own((Device(Backend::host)));
          std::ignore = own.allocate_sync(77);
          std::exit(0);
        }
        wait(nullptr);
      },
      GetParam(), AllOf(HasSubstr("leak: 77 bytes in 1 block"), Not(HasSubstr("123 bytes"))));
}

INSTANTIATE_TEST_SUITE_P(All, DebugExit, backends_with_bytes(), OnBackend::name);

}  // namespace
}  // namespace streampool::test
