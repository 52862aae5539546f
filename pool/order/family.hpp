#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "pool/base/fork.hpp"
#include "pool/base/pool_group.hpp"
#include "pool/base/scope_guard.hpp"

namespace streampool::engine {

/// Devices that share host memory and events. A pool may carry the fences
/// of any queue of its family.
class Family {
 public:
  Family();

  [[nodiscard]] bool is_inherited() const { return origin_.is_inherited(); }
  static bool are_any_inherited() {
    return (warm_path_blockers_.load(std::memory_order_relaxed) & kSomeAreInherited) != 0;
  }

  std::size_t take_slot() { return slot_count_++; }
  /// How many timelines the devices have.
  [[nodiscard]] std::size_t slot_count() const { return slot_count_; }

  void count_device() { ++device_count_; }
  /// Those that have ever been opened.
  [[nodiscard]] std::size_t device_count() const { return device_count_; }

  /// Changes whenever a timeline finishes an epoch, or is made to wait for another.
  [[nodiscard]] std::uint64_t progress() const { return progress_.load(std::memory_order_acquire); }
  void note_progress() { ++progress_; }

  PoolGroup& host_pools() { return host_pools_; }

  /// While a capture is announced, a promised queue may be capturing. Only a call that passed it,
  /// and found that it is not, may then record on it or ask about it.
  [[nodiscard]] bool is_capture_announced() const { return announced_captures_ != 0; }
  void count_announced_captures(int change) {
    ++capture_epoch_;
    announced_captures_ += change;
    warm_path_blockers_ += change;
  }
  /// In any family.
  static bool is_any_capture_announced() {
    return (warm_path_blockers_.load(std::memory_order_relaxed) & ~kSomeAreInherited) != 0;
  }
  /// Also true during a call on a capturing queue. An event for a whole device would void it.
  [[nodiscard]] bool is_capture_known() const {
    return is_capture_announced() || capturing_calls_ != 0;
  }
  /// Lasts for such a call, whose capture nobody may have announced.
  [[nodiscard]] auto note_capturing_call() {
    ++capturing_calls_;
    return ScopeGuard([this] {
      ++capture_epoch_;
      --capturing_calls_;
    });
  }
  /// Has the same effect on events, for a call that is part of no capture.
  [[nodiscard]] auto forbid_device_events() {
    ++capturing_calls_;
    return ScopeGuard([this] { --capturing_calls_; });
  }
  /// While it stays the same, no capture has been known to end.
  [[nodiscard]] std::uint64_t capture_epoch() const { return capture_epoch_; }
  /// Whether the program has ever been seen to. Another such capture may be under way at any time.
  [[nodiscard]] bool captures_unannounced() const { return captures_unannounced_; }
  void note_unannounced_capture() { captures_unannounced_ = true; }

  // A graph that holds a pool's memory counts as dropped once that memory is back.
  void count_graph() { ++graph_count_; }
  void count_dropped_graph() { ++dropped_graph_count_; }
  [[nodiscard]] std::uint64_t graph_count() const { return graph_count_; }
  [[nodiscard]] std::uint64_t dropped_graph_count() const { return dropped_graph_count_; }

  /// Whether any family has a capture announced, or is inherited. It is all that a warm call has
  /// time to ask.
  static bool is_warm_path_disabled() {
    return warm_path_blockers_.load(std::memory_order_relaxed) != 0;
  }
  static void note_fork_in_child();

 private:
  static constexpr int kSomeAreInherited = 1 << 30;

  const Origin origin_;
  std::atomic<std::size_t> slot_count_{0};
  std::atomic<std::size_t> device_count_{0};
  std::atomic<std::uint64_t> progress_{0};
  PoolGroup host_pools_;
  std::atomic<int> announced_captures_{0};
  std::atomic<int> capturing_calls_{0};
  std::atomic<std::uint64_t> capture_epoch_{0};
  std::atomic<bool> captures_unannounced_{false};
  std::atomic<std::uint64_t> graph_count_{0};
  std::atomic<std::uint64_t> dropped_graph_count_{0};
  /// The count of announced captures, and kSomeAreInherited.
  alignas(128) static inline constinit std::atomic<int> warm_path_blockers_{0};
};

}  // namespace streampool::engine
