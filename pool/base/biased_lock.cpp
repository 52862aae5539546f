#include "pool/base/biased_lock.hpp"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "pool/base/spin_lock.hpp"

namespace streampool::engine {
namespace {

constexpr std::uint32_t kStreakGrowth = 8;
constexpr std::uint32_t kLongestStreak = 1U << 20;

bool membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; }

// As the library loads: once a process has threads, registering takes milliseconds. Until then, or
// where the kernel refuses, no lock is biased.
std::atomic<bool> has_membarrier = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);

void barrier_on_all_threads() {
  if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) return;
  // The program has since forbidden the call. No processor holds a store back for this long.
  has_membarrier = false;
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
}

}  // namespace

void BiasedLock::lock_unbiased() noexcept {
  ThreadId last = common_word_.exchange(kLocked, std::memory_order_acquire);
  for (Backoff backoff; last == kLocked;) {
    while (common_word_.load(std::memory_order_relaxed) == kLocked) backoff.pause();
    last = common_word_.exchange(kLocked, std::memory_order_acquire);
  }
  if (is_biased()) revoke_bias();
  held_word_ = &common_word_;
  streak_ = last == this_thread() ? streak_ + 1 : 0;
  if (streak_ >= streak_to_earn_) bias_to_this_thread();
}

// After the barrier, either the owner is seen to hold the lock, or it sees that the bias has gone.
[[gnu::cold]] void BiasedLock::revoke_bias() noexcept {
  const LockWord* const word = biased_word_.exchange(&no_bias_);
  barrier_on_all_threads();
  for (Backoff backoff; word->load(std::memory_order_acquire) == kLocked;) backoff.pause();
  streak_to_earn_ = std::min(streak_to_earn_ * kStreakGrowth, kLongestStreak);
}

[[gnu::cold]] void BiasedLock::bias_to_this_thread() noexcept {
  streak_ = 0;
  auto* const owner = std::ranges::find_if(
      owners_, [](ThreadId thread) { return thread == this_thread() || thread == 0; });
  if (owner == owners_.end() || !has_membarrier) return;
  *owner = this_thread();
  LockWord& word = owner_words_[static_cast<std::size_t>(owner - owners_.begin())];
  word.store(this_thread(), std::memory_order_relaxed);
  biased_word_.store(&word, std::memory_order_relaxed);
}

}  // namespace streampool::engine
