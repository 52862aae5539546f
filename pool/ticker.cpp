#include "pool/ticker.hpp"

#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <shared_mutex>
#include <utility>

#include "pool/log.hpp"

namespace streampool::engine {
namespace {

constexpr std::chrono::nanoseconds kShortestInterval = std::chrono::milliseconds(1);

/// Ticks hold it shared, and exit takes it: no tick runs into a driver that is shutting down.
struct ExitGate {
  std::shared_mutex mutex;
  bool is_closed = false;
  pid_t process = getpid();
};

ExitGate& exit_gate() {
  static auto* const gate = new ExitGate;  // Never destroyed: default pools' tickers outlive exit.
  return *gate;
}

void close_exit_gate() {
  ExitGate& gate = exit_gate();
  if (gate.process != getpid()) return;  // A forked child has no tickers, but may have their lock.
  const std::lock_guard lock(gate.mutex);
  gate.is_closed = true;
}

void tick_unless_exiting(const std::function<void()>& tick, bool& is_failing) {
  const std::shared_lock lock(exit_gate().mutex);
  try {
    if (!exit_gate().is_closed) tick();
    is_failing = false;
  } catch (const std::exception& failure) {
    if (!std::exchange(is_failing, true)) log_failure("releasing idle memory", failure);
  }
}

}  // namespace

Ticker::Ticker(std::chrono::nanoseconds interval, std::function<void()> tick) {
  // Registered after the driver's own handler, and so run before it.
  [[maybe_unused]] static const int registered = (exit_gate(), std::atexit(close_exit_gate));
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
