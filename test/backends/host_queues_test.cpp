#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <functional>
#include <memory>

#include "backends/host/host_backend.hpp"
#include "test/support/eventually.hpp"
#include "test/support/fails_with.hpp"
#include "test/support/gate.hpp"

namespace streampool::test {
namespace {

using engine::EventHandle;
using engine::QueueHandle;
using Cause = engine::Failure::Cause;

class HostQueues : public testing::Test {
 protected:
  std::unique_ptr<engine::Backend> backend = host::open(0);
  engine::QueueProvider& queues = backend->queues();
  const QueueHandle queue = queues.create_queue();
};

TEST_F(HostQueues, AnEventOnAnIdleQueueIsFinishedAtOnce) {
  queues.submit(queue, [] {});
  queues.synchronize(queue);
  EventHandle event = queues.record(queue, EventHandle::kNone);
  EXPECT_TRUE(queues.is_finished(event));
  event = queues.record_all(event);
  EXPECT_TRUE(queues.is_finished(event));
  queues.destroy_event(event);
}

TEST_F(HostQueues, AWaitHoldsBackOnlyTheWaitingQueue) {
  const Gate gate;
  queues.submit(queue, gate.task());
  const EventHandle stalled = queues.record(queue, EventHandle::kNone);
  queues.wait(queues.create_queue(), stalled);

  const QueueHandle bystander = queues.create_queue();
  bool ran = false;
  queues.submit(bystander, [&] { ran = true; });
  queues.synchronize(bystander);
  EXPECT_TRUE(ran);
  EXPECT_FALSE(queues.is_finished(stalled));
  queues.destroy_event(stalled);
}

TEST_F(HostQueues, AFinishedTaskHasDroppedWhatItCaptured) {
  const auto captured = std::make_shared<int>();
  queues.submit(queue, [captured] {});
  queues.synchronize(queue);
  EXPECT_EQ(captured.use_count(), 1);
}

TEST_F(HostQueues, AThreadEndsWithItsQueueOrItsDevice) {
  const auto alive = std::make_shared<int>();
  const auto hold_until_thread_ends = [alive] { thread_local const auto held = alive; };
  const auto holders_without_threads = alive.use_count();

  queues.submit(queue, hold_until_thread_ends);
  queues.synchronize(queue);
  for (int i = 0; i < 100; ++i) {
    const QueueHandle passing = queues.create_queue();
    queues.submit(passing, hold_until_thread_ends);
    queues.destroy_queue(passing);
  }
  EXPECT_TRUE(eventually([&] { return alive.use_count() == holders_without_threads + 1; }));
  backend.reset();
  EXPECT_TRUE(eventually([&] { return alive.use_count() == holders_without_threads; }));
}

TEST_F(HostQueues, PendingWorkOutlivesTheDevice) {
  Gate gate;
  const auto ran = std::make_shared<std::atomic<bool>>(false);
  queues.submit(queue, gate.task());
  queues.submit(queue, [ran] { *ran = true; });
  backend.reset();
  EXPECT_FALSE(*ran);
  gate.open();
  EXPECT_TRUE(eventually([&] { return ran->load(); }));
}

TEST_F(HostQueues, ATaskThatWaitsForItsOwnQueueGetsAnError) {
  bool refused = false;
  queues.submit(queue, [&] {
    refused = fails_with(Cause::kInvalidArgument, "own queue", [&] { queues.synchronize(queue); });
  });
  queues.synchronize(queue);
  EXPECT_TRUE(refused);
}

TEST_F(HostQueues, ATaskCannotAwaitAnEventBehindItself) {
  queues.submit(queue, [&] {
    const EventHandle event = queues.record(queue, EventHandle::kNone);
    EXPECT_TRUE(fails_with(Cause::kInvalidArgument, "own queue", [&] { queues.await(event); }));
    queues.destroy_event(event);
  });
  queues.synchronize(queue);
}

TEST_F(HostQueues, HandlesThatAreNotLiveQueuesAreRejected) {
  const auto rejects = [](const std::function<void()>& action) {
    EXPECT_TRUE(fails_with(Cause::kInvalidArgument, "live queue", action));
  };
  rejects([&] { queues.identify(QueueHandle{}); });
  rejects([&] { queues.check_queue(QueueHandle{}); });
  rejects([&] { host::open(0)->queues().check_queue(queue); });
  queues.destroy_queue(queue);
  rejects([&] { queues.check_queue(queue); });
  rejects([&] { queues.destroy_queue(queue); });
}

TEST(HostQueuesDeathTest, TheProcessExitsWithQueuesIdleAndStalled) {
  testing::FLAGS_gtest_death_test_style = "threadsafe";
  const auto exit_with_queues = [] {
    static const std::unique_ptr<engine::Backend> backend = host::open(0);
    engine::QueueProvider& queues = backend->queues();
    queues.submit(queues.create_queue(), [] {});
    const Gate gate;
    const QueueHandle stalled = queues.create_queue();
    queues.submit(stalled, gate.task());
    // Reached only if exit waits for the queue.
    queues.submit(stalled, [] { std::_Exit(1); });
    std::exit(0);
  };
  EXPECT_EXIT(exit_with_queues(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace streampool::test
