#include "pool/base/ticker.hpp"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <utility>

#include "pool/base/fork.hpp"
#include "pool/base/log.hpp"
#include "pool/base/mutex.hpp"

namespace streampool::engine {
namespace {

constexpr std::chrono::nanoseconds kShortestInterval = std::chrono::milliseconds(1);

/// Ticks hold it shared, and exit takes it: no tick runs into a driver that is shutting down.
struct ExitGate {
  SharedMutex mutex;
  bool is_closed SP_GUARDED_BY(mutex) = false;
};

ExitGate& exit_gate() { return one_per_process<ExitGate>(); }

void close_exit_gate() {
  ExitGate& gate = exit_gate();
  const LockGuard lock(gate.mutex);
  gate.is_closed = true;
}

void tick_unless_exiting(const std::function<void()>& tick, bool& is_failing) {
  ExitGate& gate = exit_gate();
  const ReaderGuard lock(gate.mutex);
  try {
    if (!gate.is_closed) tick();
    is_failing = false;
  } catch (const std::exception& failure) {
    if (!std::exchange(is_failing, true)) log_failure("releasing idle memory", failure);
  }
}

}  // namespace

void Ticker::stop_all_first_at_exit() { (void)std::atexit(close_exit_gate); }

Ticker::Ticker(std::chrono::nanoseconds interval, std::function<void()> tick) {
  exit_gate();  // Made here, where a lack of memory can be reported.
  static constinit std::atomic_flag has_any_been_made;
  if (!has_any_been_made.test_and_set()) stop_all_first_at_exit();
  interval = std::max(interval, kShortestInterval);
  thread_ = std::jthread([interval, tick = std::move(tick)](const std::stop_token& stop) {
    std::mutex mutex;
    std::condition_variable_any stopped;
    std::unique_lock lock(mutex);
    bool is_failing = false;
    while (!stopped.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); })) {
      tick_unless_exiting(tick, is_failing);
    }
  });
}

}  // namespace streampool::engine
