// Work, queues and events that come from the driver's own calls.
#include <atomic>
#include <memory>
#include <stdexcept>
#include <vector>

#include "pool/base/failure.hpp"
#include "test/backends/contract.hpp"

namespace streampool::test {
namespace {

using engine::EventHandle;
using engine::QueueHandle;

class InteropContract : public Contract {
 protected:
  bool accepts(QueueHandle queue) {
    try {
      queues().check_queue(queue);
      return true;
    } catch (const engine::Failure&) {
      return false;
    }
  }
};

TEST_P(InteropContract, NativeWorkIsEnqueuedAtOnceWithoutWaitingForTheQueue) {
  Gate gate;
  stall(device().queue(), gate);
  int call_count = 0;
  queues().submit_native(device().queue(), [&] { ++call_count; });
  EXPECT_EQ(call_count, 1);
  EXPECT_TRUE(device().has_pending_work(device().queue()));
  gate.open();
  device().synchronize();
  EXPECT_EQ(call_count, 1);
}

TEST_P(InteropContract, AQueueKeepsItsOrderAroundNativeWorkThatThrows) {
  const QueueHandle queue = device().queue();
  std::vector<int> seen;
  queues().submit(queue, [&] { seen.push_back(1); });
  EXPECT_THROW(queues().submit_native(queue, [] { throw std::range_error("the caller's own"); }),
               std::range_error);
  queues().submit(queue, [&] { seen.push_back(2); });
  device().synchronize();
  EXPECT_EQ(seen, (std::vector{1, 2}));
}

TEST_P(InteropContract, ABorrowedQueueWorksUntilItsLastReturnAndItsEventsOutliveIt) {
  const std::unique_ptr<engine::Backend> owner = GetParam().open(0);
  const QueueHandle queue = owner->queues().create_queue();
  if (!accepts(queue)) {
    owner->queues().destroy_queue(queue);
    GTEST_SKIP() << "the backend takes no queue from another opening of the device";
  }
  queues().borrow_queue(queue);
  queues().borrow_queue(queue);
  queues().return_queue(queue);
  EXPECT_NE(queues().identify(queue).value(), queues().identify(device().queue()).value());

  Gate gate;
  stall(queue, gate);
  const EventHandle event = queues().record(queue, EventHandle::kNone);
  queues().return_queue(queue);
  EXPECT_FALSE(queues().is_finished(event));
  gate.open();
  queues().await(event);
  EXPECT_TRUE(*passed_gate);

  owner->queues().destroy_queue(queue);
  EXPECT_TRUE(queues().is_finished(event));
  queues().destroy_event(event);
}

TEST_P(InteropContract, ABorrowedEventStandsForItsOwnersAndLeavesItAlone) {
  Gate gate;
  stall(device().queue(), gate);
  const EventHandle owned = queues().record(device().queue(), EventHandle::kNone);
  void* const native = queues().native_event(owned);
  if (native == nullptr) {
    queues().destroy_event(owned);
    GTEST_SKIP() << "the backend has no native events";
  }
  queues().return_event(queues().borrow_event(native));
  // Would take the owner's event over, had returning recycled it.
  const QueueHandle waiter = queues().create_queue();
  const EventHandle unrelated = queues().record(waiter, EventHandle::kNone);
  EXPECT_NE(queues().native_event(unrelated), native);

  const EventHandle borrowed = queues().borrow_event(native);
  ASSERT_NE(borrowed, EventHandle::kNone);
  EXPECT_FALSE(queues().is_finished(borrowed));
  queues().wait(waiter, borrowed);
  std::atomic<bool> ran_after_gate = false;
  queues().submit(waiter, [&] { ran_after_gate = passed_gate->load(); });
  EXPECT_TRUE(device().has_pending_work(waiter));
  gate.open();
  queues().await(borrowed);
  EXPECT_TRUE(*passed_gate);
  queues().synchronize(waiter);
  EXPECT_TRUE(ran_after_gate);

  queues().return_event(borrowed);
  EXPECT_TRUE(queues().is_finished(owned));
  queues().destroy_event(owned);
  queues().destroy_event(unrelated);
  queues().destroy_queue(waiter);
}

INSTANTIATE_TEST_SUITE_P(All, InteropContract, testing::ValuesIn(all_backends()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace streampool::test
