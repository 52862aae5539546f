#include "pool/base/biased_lock.hpp"

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

namespace streampool::engine {
namespace {

/// How many turns in a row made this thread the owner, or 0 if very many did not.
int earn_bias(BiasedLock& lock) {
  for (int turns = 1; turns < 10'000'000; ++turns) {
    const std::lock_guard guard(lock);
    if (lock.is_biased()) return turns;
  }
  return 0;
}

class ABiasedLock : public testing::Test {
 protected:
  void SetUp() override {
    BiasedLock probe;
    if (earn_bias(probe) == 0) GTEST_SKIP() << "the kernel has no membarrier";
  }

  void take_on_another_thread() {
    std::jthread([&] { const std::lock_guard guard(lock); });
  }

  BiasedLock lock;
};

TEST_F(ABiasedLock, IsBiasedOnlyToTheThreadThatEarnedIt) {
  EXPECT_FALSE(lock.try_lock_biased());
  earn_bias(lock);
  EXPECT_FALSE(std::async(std::launch::async, [&] { return lock.try_lock_biased(); }).get());
  if (!lock.try_lock_biased()) FAIL() << "the bias owner is kept out";
  lock.unlock();
}

TEST_F(ABiasedLock, IsHarderToEarnAfterEachLoss) {
  const int first = earn_bias(lock);
  take_on_another_thread();
  EXPECT_FALSE(lock.try_lock_biased());
  EXPECT_GT(earn_bias(lock), 4 * first);
}

TEST_F(ABiasedLock, KeepsOthersOutWhileTheBiasOwnerIsIn) {
  earn_bias(lock);
  if (!lock.try_lock_biased()) FAIL() << "the bias owner is kept out";
  auto other = std::async(std::launch::async, [&] { const std::lock_guard guard(lock); });
  while (lock.is_biased()) std::this_thread::yield();
  EXPECT_EQ(other.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
  lock.unlock();
}

TEST_F(ABiasedLock, ServesMoreThreadsThanCanOwnTheBias) {
  constexpr int kThreads = 12;
  constexpr int kTurns = 1'100'000;
  std::mutex one_at_a_time;
  std::int64_t count = 0;
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&] {
      const std::lock_guard streak(one_at_a_time);
      for (int turn = 0; turn < kTurns; ++turn) {
        const std::lock_guard guard(lock);
        ++count;
      }
    });
  }
  threads.clear();
  EXPECT_EQ(count, std::int64_t{kThreads} * kTurns);
}

// The race is at the end of a bias, so each round has a new lock.
TEST_F(ABiasedLock, LosesNoUpdateAsTheBiasIsRevoked) {
  struct Round {
    BiasedLock lock;
    std::int64_t count = 0;
    std::atomic<bool> is_over{false};
  };
  std::deque<Round> rounds(20'000);
  const auto add_one = [](Round& round) {
    const std::lock_guard guard(round.lock);
    const std::int64_t before = round.count;
    for (int pause = 0; pause < 8; ++pause) std::atomic_signal_fence(std::memory_order_seq_cst);
    round.count = before + 1;
  };
  std::jthread intruder([&] {
    for (Round& round : rounds) {
      while (!round.lock.is_biased()) std::this_thread::yield();
      add_one(round);
      round.is_over = true;
    }
  });
  int wrong_counts = 0;
  for (Round& round : rounds) {
    std::int64_t turns = 0;
    for (; !round.is_over; ++turns) {
      add_one(round);
      if (turns % 4096 == 4095) std::this_thread::yield();
    }
    wrong_counts += round.count != turns + 1 ? 1 : 0;
  }
  EXPECT_EQ(wrong_counts, 0);
}

TEST(ABiasedMutex, LosesNoUpdateWhileItsOwnerBlocks) {
  for (int round = 0; round < 200; ++round) {
    BiasedMutex mutex;
    int count = 0;
    const auto add_one = [&](const auto& meanwhile) {
      const std::lock_guard guard(mutex);
      const int before = count;
      meanwhile();
      count = before + 1;
    };
    for (int turn = 0; turn < 100; ++turn) add_one([] {});
    std::vector<std::jthread> others;
    add_one([&] {
      for (int other = 0; other < 3; ++other)
        others.emplace_back([&] { add_one(std::this_thread::yield); });
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    });
    others.clear();
    ASSERT_EQ(count, 104);
  }
}

}  // namespace
}  // namespace streampool::engine
