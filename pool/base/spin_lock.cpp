#include "pool/base/spin_lock.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

namespace streampool::engine {
namespace {

constexpr unsigned kSpins = 8;
constexpr unsigned kYields = 64;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

void Backoff::pause() noexcept {
  if (round_ < kSpins) {
    // Each look takes the lock's cache line from its holder, and each turn the data's too.
    for (unsigned count = std::min(4U << round_, 64U); count > 0; --count) relax();
  } else if (round_ < kSpins + kYields) {
    std::this_thread::yield();
  } else {
    // A yield does not let a holder of lower priority run.
    std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
  ++round_;
}

void SpinLock::lock_contended() noexcept {
  Backoff backoff;
  while (held_.load(std::memory_order_relaxed) || held_.exchange(true, std::memory_order_acquire)) {
    backoff.pause();
  }
}

}  // namespace streampool::engine
