#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "pool/base/mutex.hpp"
#include "pool/order/family.hpp"
#include "pool/order/timeline.hpp"
#include "pool/policy/tuning.hpp"
#include "pool/provider/backend.hpp"

namespace streampool::engine {

/// A device's timelines. It finds the one for a native queue, and passes on those of queues that
/// have gone, so that their number follows the queues in use.
class TimelineTable {
  struct Unpin {
    void operator()(Timeline* timeline) const {
      if (!timeline->is_kept_) timeline->pins_.fetch_sub(1);
    }
  };

 public:
  /// Keeps a timeline from passing to another queue.
  using Pin = std::unique_ptr<Timeline, Unpin>;

  TimelineTable(Backend& backend, Family& family);

  /// For a handle that stays valid, and captures nothing unannounced, until `withdraw`. A queue
  /// that is promised again soon after gets its old timeline, and so may reuse what it freed.
  Timeline& promise(QueueHandle queue);
  /// `destroyed` says that the queue gets no further work.
  void withdraw(Timeline& timeline, bool destroyed);

  /// A device-wide timeline, which no other call gives until `withdraw_framework`.
  Timeline& add_framework(QueueHandle queue);
  void withdraw_framework(Timeline& timeline);

  /// For a handle that is promised for the table's whole life.
  Timeline& add_lasting(QueueHandle queue) {
    Timeline* timeline = find_lasting(queue);
    // Only raw timelines pass on, so this one needs no pin.
    if (timeline == nullptr)
      timeline = find_or_add(lasting_key(queue), queue, Timeline::QueueKind::kPromised).get();
    return *timeline;
  }
  /// Takes no lock, and so may miss a handle that was added.
  Timeline* find_lasting(QueueHandle queue) { return find_hint(lasting_key(queue)); }

  /// For a handle that promises nothing beyond this call. Null if it is capturing.
  Pin find_raw(QueueHandle queue) {
    const std::optional<std::uint64_t> identity = queues_.identify(queue);
    if (!identity) return nullptr;
    const Key key = raw_key(*identity);
    if (Timeline* const hinted = find_hint(key)) [[likely]] {
      // Pin, then check; try_retire clears the key, then checks. One of the two sees the other.
      Pin pinned = pin(*hinted);
      if (hinted->key_.load() == key) return pinned;
    }
    return find_or_add(key, queue, Timeline::QueueKind::kRaw);
  }

  /// The caller holds a pin or a promise on `timeline` already.
  static Pin pin(Timeline& timeline) {
    if (!timeline.is_kept_) timeline.pins_.fetch_add(1);
    return Pin(&timeline);
  }

  Timeline& whole_device() { return whole_device_; }
  Timeline& host() { return host_; }

  /// Whether a promised handle is capturing. Makes a driver call only while a capture is announced.
  bool is_capturing(QueueHandle queue) {
    return Family::is_any_capture_announced() && queues_.is_capturing(queue);
  }
  // These two call their namesakes on each timeline.
  void prepare_for_capture();
  void catch_up_after_capture();

  /// Blocks until the work that the device holds now is done, which finishes every fence so far.
  void synchronize();

  /// Whether every promised queue has done all its work, and frameworks' too as far as is known.
  bool are_promised_queues_idle();
  /// As `DeviceClock::is_idle`.
  bool is_device_idle() { return clock_.is_idle(); }

  /// Timelines ever made for queues.
  [[nodiscard]] std::size_t count() const { return count_.load(std::memory_order_relaxed); }

 private:
  using Key = std::uint64_t;
  static constexpr Key kNoKey = 0;
  static constexpr unsigned kHintBits = 12;
  static constexpr std::size_t kHintWays = 4;

  // The low bits keep the three sorts of key apart.
  static Key lasting_key(QueueHandle queue) { return (static_cast<Key>(queue) << 2) | 1; }
  static Key raw_key(std::uint64_t identity) { return (identity << 2) | 2; }
  static Key withdrawn_key(std::uint64_t identity) { return (identity << 2) | 3; }
  static std::size_t first_hint(Key key) {
    return (key * 0x9E3779B97F4A7C15) >> (64 - kHintBits);  // Fibonacci hashing.
  }

  Timeline* find_hint(Key key) {
    for (std::size_t way = 0; way < kHintWays; ++way) {
      Timeline* const hint = hints_[first_hint(key) ^ way].load(std::memory_order_acquire);
      if (hint != nullptr && hint->key_.load(std::memory_order_acquire) == key) return hint;
    }
    return nullptr;
  }

  Pin find_or_add(Key key, QueueHandle queue, Timeline::QueueKind kind);
  void add_hint(Key key, Timeline& timeline) SP_REQUIRES(mutex_);
  Timeline& vacant_timeline() SP_REQUIRES(mutex_);
  Timeline& add_timeline() SP_REQUIRES(mutex_);
  static bool try_retire(Timeline& timeline);
  void sweep_raw() SP_REQUIRES(mutex_);

  Backend& backend_;
  QueueProvider& queues_;
  Family& family_;
  DeviceClock clock_;
  Timeline whole_device_;
  Timeline host_;
  /// A cache of `by_key_` that is read with no lock. An entry counts only if its key matches.
  std::array<std::atomic<Timeline*>, std::size_t{1} << kHintBits> hints_{};
  std::atomic<std::size_t> count_{0};

  Mutex mutex_;
  std::vector<std::unique_ptr<Timeline>> timelines_ SP_GUARDED_BY(mutex_);
  std::unordered_map<Key, Timeline*> by_key_ SP_GUARDED_BY(mutex_);
  std::deque<Timeline*> withdrawn_ SP_GUARDED_BY(mutex_);
  /// The last fence of each device-wide timeline that a framework has left, oldest first.
  std::deque<Fence> withdrawn_frameworks_ SP_GUARDED_BY(mutex_);
  std::size_t kept_count_ SP_GUARDED_BY(mutex_) = 0;
  std::size_t next_sweep_at_ SP_GUARDED_BY(mutex_) = policy::kMinRawBeforeSweep;
};

}  // namespace streampool::engine
