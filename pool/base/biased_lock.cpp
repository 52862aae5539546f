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
// where the kernel refuses, no thread is favoured.
std::atomic<bool> can_fence_all_threads = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);

void fence_all_threads() {
  if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) return;
  // The program has since forbidden the call. No processor holds a store back for this long.
  can_fence_all_threads = false;
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
}

}  // namespace

void BiasedLock::lock_as_any_thread() noexcept {
  ThreadId last = common_door_.exchange(kShut, std::memory_order_acquire);
  for (Backoff backoff; last == kShut;) {
    while (common_door_.load(std::memory_order_relaxed) == kShut) backoff.pause();
    last = common_door_.exchange(kShut, std::memory_order_acquire);
  }
  if (is_biased()) end_favour();
  entered_by_ = &common_door_;
  streak_ = last == this_thread() ? streak_ + 1 : 0;
  if (streak_ >= streak_to_earn_) favour_this_thread();
}

// After the fence, either the favourite's door is seen to be shut, or it sees that the favour has
// ended.
[[gnu::cold]] void BiasedLock::end_favour() noexcept {
  const Door* const door = favourite_.exchange(&never_open_);
  fence_all_threads();
  for (Backoff backoff; door->load(std::memory_order_acquire) == kShut;) backoff.pause();
  streak_to_earn_ = std::min(streak_to_earn_ * kStreakGrowth, kLongestStreak);
}

[[gnu::cold]] void BiasedLock::favour_this_thread() noexcept {
  streak_ = 0;
  auto* const owner = std::ranges::find_if(
      owners_, [](ThreadId thread) { return thread == this_thread() || thread == 0; });
  if (owner == owners_.end() || !can_fence_all_threads) return;
  *owner = this_thread();
  Door& door = own_doors_[static_cast<std::size_t>(owner - owners_.begin())];
  door.store(this_thread(), std::memory_order_relaxed);
  favourite_.store(&door, std::memory_order_relaxed);
}

}  // namespace streampool::engine
