#include <atomic>
#include <chrono>
#include <memory>
#include <numeric>
#include <set>
#include <thread>
#include <vector>

#include "test/backends/contract.hpp"
#include "test/support/eventually.hpp"
#include "test/support/gate.hpp"

namespace streampool::test {
namespace {

using engine::EventHandle;
using engine::QueueHandle;

/// Gives each test two idle queues.
class QueueContract : public Contract {
 protected:
  void SetUp() override {
    Contract::SetUp();
    if (!IsSkipped()) {
      a = queues().create_queue();
      b = queues().create_queue();
    }
  }

  void TearDown() override {
    if (!IsSkipped()) {
      for (const QueueHandle queue : {a, b}) {
        queues().synchronize(queue);
        queues().destroy_queue(queue);
      }
    }
    Contract::TearDown();
  }

  /// Waits as the engine does, and destroys the event.
  bool finishes(EventHandle event) {
    const bool finished = eventually([&] {
      queues().pause(std::chrono::microseconds(100));
      return queues().is_finished(event);
    });
    queues().destroy_event(event);
    return finished;
  }

  /// Opens the gate, and expects that `waiter` was held until then.
  void expect_held_by(Gate& gate, QueueHandle waiter) {
    std::atomic<bool> ran_after_gate = false;
    queues().submit(waiter, [&] { ran_after_gate = passed_gate->load(); });
    EXPECT_TRUE(device().has_pending_work(waiter));
    gate.open();
    queues().synchronize(waiter);
    EXPECT_TRUE(ran_after_gate);
  }

  QueueHandle a{};
  QueueHandle b{};
};

TEST_P(QueueContract, AQueueIsIdleOnlyOnceItsWorkIsDone) {
  queues().submit(a, [] {});
  queues().synchronize(a);
  EXPECT_TRUE(eventually([&] { return queues().is_idle(a); }));
  Gate gate;
  queues().submit(a, gate.task());
  EXPECT_FALSE(queues().is_idle(a));
}

TEST_P(QueueContract, TasksRunInOrder) {
  std::vector<int> expected(100);
  std::iota(expected.begin(), expected.end(), 0);
  std::vector<int> seen;
  for (const int number : expected) {
    queues().submit(a, [&seen, number] { seen.push_back(number); });
  }
  queues().synchronize(a);
  EXPECT_EQ(seen, expected);
}

TEST_P(QueueContract, ItsOwnQueuesHaveOneSpelling) {
  EXPECT_NO_THROW(queues().check_queue(a));
  EXPECT_EQ(queues().canonical(a), a);
  EXPECT_FALSE(queues().is_per_thread(a));
}

TEST_P(QueueContract, IdsAreStableAndNeverComeBack) {
  std::set ids{queues().identify(a).value(), queues().identify(b).value()};
  for (int i = 0; i < 50; ++i) {
    const QueueHandle queue = queues().create_queue();
    ids.insert(queues().identify(queue).value());
    queues().destroy_queue(queue);
  }
  EXPECT_EQ(ids.size(), 52U);
  EXPECT_TRUE(ids.contains(queues().identify(a).value()));
}

TEST_P(QueueContract, AnEventFinishesOnlyAfterTheWorkBeforeIt) {
  Gate gate;
  stall(a, gate);
  const EventHandle event = queues().record(a, EventHandle::kNone);
  EXPECT_FALSE(queues().is_finished(event));
  gate.open();
  EXPECT_TRUE(finishes(event));
  EXPECT_TRUE(*passed_gate);
}

TEST_P(QueueContract, AnEventIgnoresTheWorkAfterIt) {
  const EventHandle event = queues().record(a, EventHandle::kNone);
  queues().synchronize(a);
  const Gate gate;
  stall(a, gate);
  EXPECT_TRUE(queues().is_finished(event));
  queues().destroy_event(event);
}

TEST_P(QueueContract, AwaitingAnEventWaitsForTheWorkBeforeItAndNoMore) {
  const auto has_run = std::make_shared<std::atomic<bool>>(false);
  queues().submit(a, [has_run] {
    // Gives a wait that ends too early the time to show it.
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    *has_run = true;
  });
  const EventHandle event = queues().record(a, EventHandle::kNone);
  const Gate gate;
  stall(a, gate);
  queues().await(event);
  EXPECT_TRUE(*has_run);
  EXPECT_TRUE(queues().is_finished(event));
  EXPECT_FALSE(*passed_gate);
  queues().destroy_event(event);
}

TEST_P(QueueContract, ASpareEventTakesOnItsNewMeaning) {
  const EventHandle spare = queues().record(b, EventHandle::kNone);
  queues().synchronize(b);
  Gate gate;
  stall(a, gate);
  const EventHandle event = queues().record(a, spare);
  EXPECT_FALSE(queues().is_finished(event));
  gate.open();
  EXPECT_TRUE(finishes(event));
}

TEST_P(QueueContract, AWaitHoldsTheQueueAndNotTheHost) {
  Gate gate;
  stall(a, gate);
  const EventHandle event = queues().record(a, EventHandle::kNone);
  queues().wait(b, event);
  expect_held_by(gate, b);
  queues().destroy_event(event);
}

TEST_P(QueueContract, AWaitOutlivesItsEvent) {
  Gate gate;
  stall(a, gate);
  const EventHandle event = queues().record(a, EventHandle::kNone);
  queues().wait(b, event);
  queues().destroy_event(event);
  expect_held_by(gate, b);
}

TEST_P(QueueContract, AWaitKeepsItsMeaningWhenTheEventIsUsedAsASpare) {
  const QueueHandle idle = queues().create_queue();
  Gate gate;
  stall(a, gate);
  const EventHandle event = queues().record(a, EventHandle::kNone);
  queues().wait(b, event);
  const EventHandle reused = queues().record(idle, event);
  expect_held_by(gate, b);
  EXPECT_TRUE(finishes(reused));
  queues().destroy_queue(idle);
}

TEST_P(QueueContract, WorkAndEventsOutliveTheirQueue) {
  const QueueHandle doomed = queues().create_queue();
  Gate gate;
  stall(doomed, gate);
  const EventHandle event = queues().record(doomed, EventHandle::kNone);
  queues().destroy_queue(doomed);
  EXPECT_FALSE(queues().is_finished(event));
  queues().wait(b, event);
  expect_held_by(gate, b);
  EXPECT_TRUE(finishes(event));
}

TEST_P(QueueContract, RecordAllCoversLiveQueues) {
  Gate gate;
  stall(b, gate);
  const EventHandle event = queues().record_all(queues().record(a, EventHandle::kNone));
  // Where record_all has to block, the gate has given up by now.
  EXPECT_TRUE(!queues().is_finished(event) || *passed_gate);
  gate.open();
  EXPECT_TRUE(finishes(event));
  EXPECT_TRUE(*passed_gate);
}

TEST_P(QueueContract, RecordAllCoversDestroyedQueues) {
  const QueueHandle doomed = queues().create_queue();
  Gate gate;
  stall(doomed, gate);
  queues().destroy_queue(doomed);
  const EventHandle event = queues().record_all(EventHandle::kNone);
  EXPECT_TRUE(!queues().is_finished(event) || *passed_gate);
  gate.open();
  EXPECT_TRUE(finishes(event));
  EXPECT_TRUE(*passed_gate);
}

TEST_P(QueueContract, ThreadsShareQueues) {
  constexpr int kThreads = 4;
  constexpr int kRounds = 100;
  std::atomic<int> in_order = 0;
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int i = 0; i < kThreads; ++i) {
    threads.emplace_back([&] {
      EventHandle event = EventHandle::kNone;
      for (int round = 0; round < kRounds; ++round) {
        const auto produced = std::make_shared<std::atomic<bool>>(false);
        queues().submit(a, [produced] { *produced = true; });
        event = queues().record(a, event);
        queues().wait(b, event);
        queues().submit(b, [produced, &in_order] { in_order += *produced ? 1 : 0; });
      }
      queues().destroy_event(event);
    });
  }
  threads.clear();
  queues().synchronize(b);
  EXPECT_EQ(in_order, kThreads * kRounds);
}

INSTANTIATE_TEST_SUITE_P(All, QueueContract, testing::ValuesIn(all_backends()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace streampool::test
