#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <thread>

#include "test/backends/level_zero_fixture.hpp"
#include "test/level_zero/newer_api.hpp"
#include "test/support/eventually.hpp"
#include "test/support/fails_with.hpp"
#include "test/support/gate.hpp"

namespace streampool::test {
namespace {

const level_zero::Loader& api() { return level_zero::ze(); }

TEST_F(LevelZero, EventsAreRecycledEvenIfDroppedUnfinished) {
  const QueueHandle waiter = queues().create_queue();
  const std::size_t before = counts().events_created;
  for (int round = 0; round < 50; ++round) {
    Gate gate;
    queues().submit(queue, gate.task());
    EventHandle event = EventHandle::kNone;
    for (int i = 0; i < 10; ++i) {
      event = queues().record(queue, event);
      queues().wait(waiter, event);
    }
    queues().destroy_event(event);
    gate.open();
    queues().synchronize(waiter);
  }
  // One round takes 24.
  EXPECT_LE(counts().events_created - before, 48U);
}

TEST_F(LevelZero, ASignalledEventIsKeptForAWaiterThatHasNotRun) {
  const QueueHandle waiter = queues().create_queue();
  Gate gate;
  queues().submit(waiter, gate.task());
  const EventHandle event = queues().record(queue, EventHandle::kNone);
  void* const awaited = queues().native_event(event);
  queues().wait(waiter, event);
  queues().synchronize(queue);
  queues().destroy_event(event);
  for (int i = 0; i < 600; ++i) {
    const EventHandle later = queues().record(waiter, EventHandle::kNone);
    EXPECT_NE(queues().native_event(later), awaited);
    queues().destroy_event(later);
  }
  EXPECT_GT(counts().event_pools, 1U);
  gate.open();
  queues().synchronize(waiter);
}

TEST_F(LevelZero, AStalledQueueHoldsUpNoOtherQueuesTasks) {
  const QueueHandle other = queues().create_queue();
  std::atomic<bool> has_passed = false;
  Gate gate;
  queues().submit(queue, gate.task());
  queues().submit(queue, [&] { has_passed = true; });
  queues().submit(other, [&] { EXPECT_FALSE(has_passed); });
  queues().synchronize(other);
  gate.open();
  queues().synchronize(queue);
}

TEST_F(LevelZero, ABusyListOutlivesItsQueueAndItsDevice) {
  std::atomic<bool> has_run = false;
  Gate gate;
  queues().submit(queue, gate.task());
  queues().submit(queue, [&] { has_run = true; });
  queues().destroy_queue(queue);
  backend.reset();
  EXPECT_FALSE(has_run);
  EXPECT_EQ(counts().lists, 1U);
  gate.open();
  EXPECT_TRUE(eventually([] { return counts().lists == 0; }));
  EXPECT_TRUE(has_run);
}

TEST_F(LevelZero, ABusyListThatTakesNoLastBarrierIsMarkedLater) {
  Gate gate;
  queues().submit(queue, gate.task());
  ze::set_fault({ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY, "zeCommandListAppendBarrier", 0, SIZE_MAX});
  EXPECT_TRUE(fails_with(Cause::kDriver, "Barrier", [&] { queues().destroy_queue(queue); }));
  EXPECT_TRUE(
      fails_with(Cause::kDriver, "Barrier", [&] { queues().record_all(EventHandle::kNone); }));
  ze::set_fault({});
  const EventHandle all = queues().record_all(EventHandle::kNone);
  EXPECT_FALSE(queues().is_finished(all));
  gate.open();
  queues().await(all);
  queues().destroy_event(all);
}

TEST_F(LevelZero, NativeWorkHoldsTheListAgainstOtherThreads) {
  std::atomic<bool> is_inside = false;
  std::jthread recorder;
  queues().submit_native(queue, [&] {
    is_inside = true;
    recorder = std::jthread([&] {
      queues().destroy_event(queues().record(queue, EventHandle::kNone));
      EXPECT_FALSE(is_inside);
    });
    // Its own thread may still use the queue.
    for (int i = 0; i < 100; ++i) queues().synchronize(queue);
    is_inside = false;
  });
}

TEST_F(OnOldDriver, ItsOwnListsAreNotInOrder) { EXPECT_TRUE(queues().needs_event_at_free(queue)); }

TEST_F(OnNewDriver, ItsOwnListsAreInOrderUnlessTheLoaderRefuses) {
  const ze_command_queue_desc_t wanted{.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
                                       .flags = ze::kInOrderQueue};
  ze_command_list_handle_t list = nullptr;
  api().create_immediate_list.attempt(static_cast<ze_context_handle_t>(backend->native_context()),
                                      native_device(*backend), &wanted, &list);
  EXPECT_EQ(queues().needs_event_at_free(queue), list == nullptr);
  if (list != nullptr) api().destroy_list(list);
}

/// Built before the loader starts, and so destroyed after the driver's own statics.
std::unique_ptr<engine::Backend> late;

TEST_F(LevelZero, TheProcessMayExitWithAStalledQueueAndAStaticOwner) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto leave = [&] {
    late = std::move(backend);
    static const Gate* const never_opened = new Gate;
    const QueueHandle waiter = late->queues().create_queue();
    late->queues().submit(queue, never_opened->task());
    late->queues().wait(waiter, late->queues().record(queue, EventHandle::kNone));
    late->queues().submit(waiter, [] { std::abort(); });
    std::exit(0);
  };
  EXPECT_EXIT(leave(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace streampool::test
