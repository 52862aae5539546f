// Scripted races: who may have a freed block, and when.
#include <gtest/gtest.h>

#include <chrono>
#include <cstddef>
#include <sycl/ext/oneapi/weak_object.hpp>
#include <thread>
#include <vector>

#include "test/support/eventually.hpp"
#include "test/sycl/fixture.hpp"

namespace streampool::test {
namespace {

/// A pool's least size, so that a pool of it has one block to give.
constexpr std::size_t kWhole = 2 * kMiB;

sycl::event count_slowly(sycl::queue& queue, void* block) {
  return queue.single_task([=] {
    for (int i = 0; i <= 100'000'000; ++i) *static_cast<volatile int*>(block) = i;
  });
}

class Ordering : public Sycl, public testing::WithParamInterface<Order> {
 protected:
  /// Frees the block on `first`, behind the gate and a kernel that paints it with 1.
  void* free_behind_gate(const syclex::memory_pool& pool) {
    void* const block = syclex::async_malloc_from_pool(first, kWhole, pool);
    painted = paint(first, block, kWhole, 1, stall(first, gate));
    syclex::async_free(first, block);
    return block;
  }

  /// The work of whoever gets the pool's one block next must come after `painted`.
  void expect_next_owner_to_follow(const syclex::memory_pool& pool, sycl::queue& next) {
    std::thread opener([&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      gate.open();
    });
    void* const block = syclex::async_malloc_from_pool(next, kWhole, pool);
    paint(next, block, kWhole, 2).wait();
    opener.join();
    painted.wait();
    EXPECT_TRUE(holds_only(next, block, kWhole, 2));
    syclex::async_free(next, block);
  }

  sycl::queue first = make_queue(GetParam());
  sycl::queue second = make_queue(GetParam());
  sycl::event painted;
  Gate gate;
};

TEST_P(Ordering, AStalledQueueHoldsUpNoOtherWhileThePoolCanGrow) {
  void* const freed = free_behind_gate(default_pool());
  void* const block = syclex::async_malloc(second, Kind::device, kWhole);
  EXPECT_NE(block, freed);
  paint(second, block, kWhole, 2).wait();
  EXPECT_FALSE(is_done(painted));
  gate.open();
  first.wait();
  EXPECT_EQ(syclex::async_malloc(second, Kind::device, kWhole), freed);
}

TEST_P(Ordering, AFullPoolPassesABlockToAnotherQueueInOrder) {
  const syclex::memory_pool pool = limited_pool(kWhole);
  free_behind_gate(pool);
  expect_next_owner_to_follow(pool, second);
}

TEST_P(Ordering, AFullPoolPassesABlockToItsOwnQueueInOrder) {
  const syclex::memory_pool pool = limited_pool(kWhole);
  free_behind_gate(pool);
  expect_next_owner_to_follow(pool, first);
}

TEST_P(Ordering, AFullPoolPassesABlockBetweenTheTwoSortsOfQueue) {
  const syclex::memory_pool pool = limited_pool(kWhole);
  free_behind_gate(pool);
  sycl::queue other =
      make_queue(GetParam() == Order::kInOrder ? Order::kOutOfOrder : Order::kInOrder);
  expect_next_owner_to_follow(pool, other);
}

TEST_P(Ordering, AFreeFollowsAKernelThatHasNoEvent) {
  const syclex::memory_pool pool = limited_pool(kWhole, Kind::shared);
  auto* const block = static_cast<int*>(syclex::async_malloc_from_pool(first, kWhole, pool));
  syclex::single_task(first, [=] {
    for (int i = 0; i <= 100'000'000; ++i) *static_cast<volatile int*>(block) = i;
  });
  syclex::async_free(first, block);
  ASSERT_EQ(syclex::async_malloc_from_pool(second, kWhole, pool), block);
  second.single_task([=] { *block = -1; }).wait();
  first.wait();
  EXPECT_EQ(*block, -1);
}

TEST_P(Ordering, AFreeInACommandGroupFollowsItsDependencyOnAnotherQueue) {
  const syclex::memory_pool pool = limited_pool(kWhole);
  void* const block = syclex::async_malloc_from_pool(first, kWhole, pool);
  painted = paint(queue, block, kWhole, 1, stall(queue, gate));
  syclex::submit(first, [&](sycl::handler& handler) {
    handler.depends_on(painted);
    syclex::async_free(handler, block);
  });
  expect_next_owner_to_follow(pool, first);
}

TEST_P(Ordering, AFreeInACommandGroupFollowsAKernelThatRunsOnAnotherQueue) {
  const syclex::memory_pool pool = limited_pool(kWhole, Kind::shared);
  auto* const block = static_cast<int*>(syclex::async_malloc_from_pool(first, kWhole, pool));
  sycl::event counted = count_slowly(queue, block);
  syclex::submit(first, [&](sycl::handler& handler) {
    handler.depends_on(counted);
    syclex::async_free(handler, block);
  });
  ASSERT_EQ(syclex::async_malloc_from_pool(second, kWhole, pool), block);
  second.ext_oneapi_submit_barrier().wait();
  EXPECT_TRUE(is_done(counted));
  counted.wait();
}

TEST_P(Ordering, AFreeInACommandGroupOfAnUnknownQueueFollowsItsDependency) {
  const syclex::memory_pool pool = limited_pool(kWhole);
  void* const block = syclex::async_malloc_from_pool(first, kWhole, pool);
  painted = paint(queue, block, kWhole, 1, stall(queue, gate));
  first.submit([&](sycl::handler& handler) {
    handler.depends_on(painted);
    syclex::async_free(handler, block);
  });
  expect_next_owner_to_follow(pool, second);
}

TEST_P(Ordering, TheEventOfAnAllocationCoversTheBlocksEarlierWork) {
  free_behind_gate(default_pool());
  void* block = nullptr;
  const sycl::event ready = syclex::submit_with_event(first, [&](sycl::handler& handler) {
    block = syclex::async_malloc(handler, Kind::device, kWhole);
  });
  sycl::event used = paint(second, block, kWhole, 2, ready);
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  gate.open();
  used.wait();
  painted.wait();
  EXPECT_TRUE(holds_only(second, block, kWhole, 2));
}

TEST_P(Ordering, ADroppedQueuesWorkStillHoldsItsBlock) {
  const syclex::memory_pool pool = limited_pool(kWhole);
  free_behind_gate(pool);
  first = second;
  for (int i = 0; i < 50; ++i) {
    const sycl::queue passing = make_queue(GetParam());
    syclex::async_free(passing, syclex::async_malloc(passing, Kind::device, 1));
  }
  expect_next_owner_to_follow(pool, second);
}

TEST_P(Ordering, DroppedQueuesAreLetGo) {
  std::vector<sycl::ext::oneapi::weak_object<sycl::queue>> dropped;
  for (int i = 0; i < 300; ++i) {
    const sycl::queue passing = make_queue(GetParam());
    syclex::async_free(passing, syclex::async_malloc(passing, Kind::device, kMiB));
    dropped.emplace_back(passing);
  }
  EXPECT_LE(std::count_if(dropped.begin(), dropped.end(),
                          [](const auto& weak) { return !weak.expired(); }),
            100);
  EXPECT_LE(default_pool().get_reserved_size_current(), 8 * kMiB);
}

TEST_P(Ordering, AFreeFollowsABarrierThatAnotherQueuesHostTaskHoldsUp) {
  const syclex::memory_pool pool = limited_pool(kWhole);
  void* const block = syclex::async_malloc_from_pool(first, kWhole, pool);
  painted = paint(first, block, kWhole, 1, stall(queue, gate));
  first.ext_oneapi_submit_barrier();
  syclex::async_free(first, block);
  expect_next_owner_to_follow(pool, second);
}

TEST_P(Ordering, ATrimLeavesWhatAQueueMayStillUse) {
  free_behind_gate(default_pool());
  EXPECT_EQ(default_pool().native().trim(), 0);
  gate.open();
  first.wait();
  EXPECT_TRUE(eventually([&] { return default_pool().native().trim() == kWhole; }));
}

TEST_P(Ordering, AMissInsideACommandGroupCanAskOtherQueues) {
  void* const freed = syclex::async_malloc(first, Kind::device, kWhole);
  paint(first, freed, kWhole, 1);
  syclex::async_free(first, freed);
  first.wait();
  const syclex::memory_pool zeroed(queue, Kind::device, syclex::properties{syclex::zero_init{}});
  void* cleared = nullptr;
  syclex::submit_with_event(second, [&](sycl::handler& handler) {
    syclex::free(syclex::malloc_device(kWhole, second), second);
    cleared = syclex::async_malloc_from_pool(handler, 100, zeroed);
  }).wait();
  EXPECT_TRUE(holds_only(queue, cleared, 100, 0));
}

// DPC++ blocks every submission while a thread waits for a command behind a host task.
TEST_P(Ordering, AHostTaskMayAllocateWhileTheProgramWaitsForWhatFollowsIt) {
  syclex::async_free(first, syclex::async_malloc(first, Kind::host, kWhole));
  const sycl::event task = first.submit([&](sycl::handler& handler) {
    handler.host_task([&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
      syclex::free(syclex::malloc_host(2 * kWhole, second), second);
    });
  });
  first.single_task(task, [] {});
  first.wait();
  EXPECT_EQ(default_pool(Kind::host).native().stats().allocations, 2);
  EXPECT_EQ(default_pool(Kind::host).get_used_size_current(), 0);
}

TEST_P(Ordering, AFreeInACommandGroupFollowsTheQueuesBarrier) {
  const syclex::memory_pool pool = limited_pool(kWhole, Kind::shared);
  void* const block = syclex::async_malloc_from_pool(first, kWhole, pool);
  sycl::event counted = count_slowly(first, block);
  first.ext_oneapi_submit_barrier();
  syclex::submit(first, [&](sycl::handler& handler) { syclex::async_free(handler, block); });
  ASSERT_EQ(syclex::async_malloc_from_pool(second, kWhole, pool), block);
  second.ext_oneapi_submit_barrier().wait();
  EXPECT_TRUE(is_done(counted));
  counted.wait();
}

TEST_P(Ordering, ABlockThatIsFreedInAGraphLastsAsLongAndHoldsBackNoOther) {
  const syclex::memory_pool pool = limited_pool(2 * kWhole);
  void* const block = syclex::async_malloc_from_pool(second, kWhole, pool);
  {
    syclex::command_graph graph(context, device);
    graph.begin_recording(first);
    syclex::async_free(first, block);
    graph.end_recording();
    first.ext_oneapi_graph(graph.finalize()).wait();
    for (int round = 0; round < 3; ++round) {
      void* const other = syclex::async_malloc_from_pool(second, kWhole, pool);
      EXPECT_NE(other, block);
      second.submit([&](sycl::handler& handler) { syclex::async_free(handler, other); }).wait();
    }
  }
  first.wait();
  EXPECT_TRUE(eventually([&] {
    pool.native().trim();
    return pool.get_reserved_size_current() == 0;
  }));
}

TEST_P(Ordering, AQueueIsNotKeptBySynchronousCallsNorOnceItIsReleased) {
  sycl::ext::oneapi::weak_object<sycl::queue> weak = first;
  syclex::free(syclex::malloc_device(1, first), first);
  first = queue;
  EXPECT_TRUE(weak.expired());

  weak = second;
  syclex::async_free(second, syclex::async_malloc(second, Kind::device, 1));
  syclex::wait_and_release(second);
  second = queue;
  EXPECT_TRUE(eventually([&] { return weak.expired(); }));
}

TEST_P(Ordering, AHostThatRunsFarAheadTakesBoundedMemory) {
  sycl::event last;
  for (int i = 0; i < 100; ++i) {
    void* const block = syclex::async_malloc(first, Kind::device, 32 * kMiB);
    last = first.submit([&](sycl::handler& handler) {
      handler.depends_on(last);
      handler.host_task([] { std::this_thread::sleep_for(std::chrono::milliseconds(1)); });
    });
    syclex::async_free(first, block);
  }
  first.wait();
  // A busy machine makes pauses time out, each of which allows another 128 MiB.
  EXPECT_LE(default_pool().get_reserved_size_current(),
            GetParam() == Order::kInOrder ? 32 * kMiB : 1024 * kMiB);
}

TEST_P(Ordering, ARecordingQueueTakesNoPoolMemoryAndGetsNoNode) {
  namespace intel = sycl::ext::oneapi::experimental;
  void* const freed = free_behind_gate(default_pool());
  syclex::command_graph graph(context, device);
  graph.begin_recording(first);
  EXPECT_NE(syclex::async_malloc(second, Kind::device, kWhole), freed);
  EXPECT_EQ(default_pool().native().trim(), 0);
  try {
    intel::async_malloc(first, Kind::device, 1);
    ADD_FAILURE() << "the CPU has no virtual memory for a graph";
  } catch (const sycl::exception& refusal) {
    const auto code = static_cast<sycl::errc>(refusal.code().value());
    EXPECT_TRUE(throws(code, [&] { syclex::async_malloc(first, Kind::device, 1); }));
    EXPECT_TRUE(throws(code, [&] { syclex::async_malloc_from_pool(first, 1, default_pool()); }));
  }
  graph.end_recording();
  EXPECT_TRUE(graph.get_nodes().empty());
  EXPECT_EQ(default_pool().get_used_size_current(), kWhole);
  gate.open();
  painted.wait();
  EXPECT_TRUE(eventually([&] { return default_pool().native().trim() == kWhole; }));
}

INSTANTIATE_TEST_SUITE_P(All, Ordering, testing::Values(Order::kInOrder, Order::kOutOfOrder),
                         [](const auto& info) { return name_of(info.param); });

TEST_F(Sycl, AnInOrderQueueReusesItsOwnBlockAtOnce) {
  Gate gate;
  stall(queue, gate);
  void* const block = syclex::async_malloc(queue, Kind::device, kMiB);
  syclex::async_free(queue, block);
  EXPECT_EQ(syclex::async_malloc(queue, Kind::device, kMiB), block);
  gate.open();
  queue.wait();
}

TEST_F(Sycl, ManyQueuesInTurnEachKeepTheirOwnBlock) {
  std::vector<sycl::queue> queues;
  Gate gate;
  const sycl::event stalled = stall(queue, gate);
  for (int i = 0; i < 20; ++i) {
    queues.emplace_back(make_queue()).submit([&](sycl::handler& handler) {
      handler.depends_on(stalled);
      handler.ext_oneapi_barrier();
    });
  }
  const auto take_turns = [&] {
    for (int round = 0; round < 5; ++round) {
      for (const sycl::queue& on : queues) {
        syclex::async_free(on, syclex::async_malloc(on, Kind::device, kWhole));
      }
    }
    return default_pool().get_reserved_size_current();
  };
  const std::size_t settled = take_turns();
  EXPECT_EQ(take_turns(), settled);
  gate.open();
  for (sycl::queue& on : queues) on.wait();
}

TEST_F(Sycl, AFullPoolMakesAnInOrderQueueWaitAndNotTheHost) {
  const syclex::memory_pool pool = limited_pool(kWhole);
  Gate gate;
  sycl::queue other = make_queue();
  syclex::async_free(other, syclex::async_malloc_from_pool(other, kWhole, pool));
  void* const block = syclex::async_malloc_from_pool(queue, kWhole, pool);
  stall(queue, gate);
  syclex::async_free(queue, block);
  EXPECT_EQ(syclex::async_malloc_from_pool(other, kWhole, pool), block);
  sycl::event cleared = other.memset(block, 0, kWhole);
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  EXPECT_FALSE(is_done(cleared));
  gate.open();
  cleared.wait();
}

TEST_F(Sycl, AnOutOfOrderQueuesLaterWorkIsNeverHeldUp) {
  sycl::queue unordered = make_queue(Order::kOutOfOrder);
  Gate gate;
  sycl::event stalled = stall(unordered, gate);
  for (int i = 0; i < 6; ++i) {
    void* const block = syclex::async_malloc(unordered, Kind::device, 64 * kMiB);
    paint(unordered, block, 1, 1).wait();
    syclex::async_free(unordered, block);
    default_pool().native().trim();
  }
  EXPECT_FALSE(is_done(stalled));
  gate.open();
  stalled.wait();
}

TEST_F(Sycl, FreesInCommandGroupsAreReusedThoughTheQueueIsNeverIdle) {
  sycl::queue unordered = make_queue(Order::kOutOfOrder);
  const syclex::memory_pool pool = limited_pool(kWhole);
  Gate gate;
  sycl::event stalled = stall(unordered, gate);
  for (int round = 0; round < 20; ++round) {
    void* const block = syclex::async_malloc_from_pool(unordered, kWhole, pool);
    const sycl::event used = paint(unordered, block, 1, 1);
    syclex::submit(unordered, [&](sycl::handler& handler) {
      handler.depends_on(used);
      syclex::async_free(handler, block);
    });
  }
  EXPECT_FALSE(is_done(stalled));
  gate.open();
  unordered.wait();
}

TEST_F(Sycl, AnAllocationInAGroupOfAnUnknownQueueTakesItsPlaceInIt) {
  sycl::event counted = count_slowly(queue, syclex::malloc_shared<int>(1, queue));
  queue.submit([&](sycl::handler& h) { syclex::async_malloc_from_pool(h, 1, default_pool()); })
      .wait();
  EXPECT_TRUE(is_done(counted));
  counted.wait();
}

TEST_F(Sycl, WhatARecordingQueueHasFinishedWithServesOthers) {
  const syclex::memory_pool pool = limited_pool(kWhole);
  void* const block = syclex::async_malloc_from_pool(queue, kWhole, pool);
  syclex::async_free(queue, block);
  syclex::command_graph graph(context, device);
  graph.begin_recording(queue);
  EXPECT_EQ(syclex::async_malloc_from_pool(make_queue(), kWhole, pool), block);
  graph.end_recording();
}

TEST_F(Sycl, ThreadsShareAnOutOfOrderQueue) {
  sycl::queue unordered = make_queue(Order::kOutOfOrder);
  const syclex::memory_pool pool = limited_pool(8 * kMiB, Kind::shared);
  const auto churn = [&](std::uint8_t tag) {
    std::vector<std::uint8_t> copies(200);
    for (std::uint8_t& copy : copies) {
      void* const block = syclex::async_malloc_from_pool(unordered, 256 << 10, pool);
      unordered.memcpy(&copy, block, 1, paint(unordered, block, 256 << 10, tag));
      syclex::async_free(unordered, block);
    }
    unordered.wait();
    EXPECT_EQ(copies, std::vector(copies.size(), tag));
  };
  std::thread other(churn, 1);
  churn(2);
  other.join();
}

}  // namespace
}  // namespace streampool::test
