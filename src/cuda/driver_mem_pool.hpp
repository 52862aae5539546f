#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

#include "pool/base/mutex.hpp"
#include "src/cuda/driver.hpp"
#include "streampool/pool.hpp"

namespace streampool::c_api {

/// A device's default cudaMemPool_t, whose place our default pool takes in the look-alikes.
class DriverMemPool {
 public:
  /// Makes a driver call in a context that is alive.
  using CallDriver = void (*)(const char* name, const std::function<CUresult()>& call);

  DriverMemPool(const Pool& ours, CallDriver call_driver)
      : ours_(ours), call_driver_(call_driver) {}

  /// Null if the device has no such pools.
  [[nodiscard]] CUmemoryPool handle() {
    if (state_.load(std::memory_order_acquire) == State::kUnread) read_settings();
    return handle_;
  }
  /// Whether cudaMallocAsync would take from it, and not from one that the program has set.
  [[nodiscard]] bool is_current() {
    const State state = state_.load(std::memory_order_acquire);
    return state == State::kCurrent || (state == State::kUnread && read_settings());
  }

  /// Learns whether it is current, which is the result, and gives its peers access to ours.
  [[gnu::noinline]] bool read_settings();

 private:
  enum class State : std::uint8_t { kUnread, kCurrent, kReplaced };

  void admit_peer(int ordinal) const;

  const Pool& ours_;
  const CallDriver call_driver_;
  std::atomic<State> state_{State::kUnread};
  std::atomic<CUmemoryPool> handle_{nullptr};
  engine::Mutex reading_;
};

}  // namespace streampool::c_api
