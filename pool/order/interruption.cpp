#include "pool/order/interruption.hpp"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "pool/base/failure.hpp"
#include "pool/policy/tuning.hpp"

namespace streampool::engine {
namespace {

using Clock = std::chrono::steady_clock;

// A check may have to wait for the interpreter's lock, so a short wait makes none.
constexpr std::chrono::milliseconds kTimeBetweenChecks(50);
// A sleep ends late by tens of microseconds, which only a long wait can afford.
constexpr std::chrono::milliseconds kTimeToSpin(10);
constexpr int kWaitPerPause = 256;

struct ThreadState {
  InterruptCheck check = nullptr;
  /// Zero until the call's first wait.
  Clock::time_point next_check;
};

thread_local constinit ThreadState this_thread;

}  // namespace

InterruptCheck exchange_interrupt_check(InterruptCheck check) noexcept {
  return std::exchange(this_thread, {check}).check;
}

bool is_interruptible() noexcept { return this_thread.check != nullptr; }

void throw_if_interrupted() {
  if (!is_interruptible()) return;
  const Clock::time_point now = Clock::now();
  if (this_thread.next_check == Clock::time_point())
    this_thread.next_check = now + kTimeBetweenChecks;
  if (now < this_thread.next_check) return;
  // Calls that the check makes are not part of this wait.
  const InterruptCheck check = exchange_interrupt_check(nullptr);
  const bool is_interrupted = check();
  this_thread = {check, Clock::now() + kTimeBetweenChecks};
  if (is_interrupted) throw Failure(Failure::Cause::kUnavailable, "the wait was interrupted");
}

void await_interruptibly(QueueProvider& queues, EventHandle event) {
  const Clock::time_point start = Clock::now();
  while (is_interruptible() && !queues.is_finished(event)) {
    const std::chrono::nanoseconds waited = Clock::now() - start;
    if (waited < kTimeToSpin) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min(waited / kWaitPerPause, policy::kLongestPause));
    }
    throw_if_interrupted();
  }
  queues.await(event);
}

}  // namespace streampool::engine
