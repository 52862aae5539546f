#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "pool/backend.hpp"
#include "pool/spin_lock.hpp"

namespace streampool::engine {

class Timeline;

/// A stretch of one queue's work. Epochs only count up, and epoch 0 is always finished.
using Epoch = std::uint64_t;

/// Work that may still touch some memory: one queue's, up to the end of an epoch.
struct Stamp {
  Timeline* timeline = nullptr;
  Epoch epoch = 0;

  [[nodiscard]] bool is_finished() const;
  /// Whether work that `queue` gets from now on is sure to come after this.
  [[nodiscard]] bool precedes(const Timeline& queue) const {
    return timeline == &queue || is_finished();
  }
};

/// One queue's progress, as far as events have shown it. One event closes an epoch for every free
/// in it, so most frees need no driver call.
///
/// A timeline whose work is all finished may pass to another queue. Its epochs go on counting, so
/// the stamps that still name it stay finished.
class alignas(64) Timeline {
 public:
  enum class Tie : std::uint8_t {
    kPromised,     ///< The handle is valid at all times.
    kRaw,          ///< The handle is valid only during a call that passes it.
    kDestroyed,    ///< The last event covers all that the queue ever did.
    kWholeDevice,  ///< Stands for every queue at once.
  };

  Timeline(QueueProvider& queues, std::size_t slot) : slot_(slot), queues_(queues) {}
  Timeline(const Timeline&) = delete;
  Timeline& operator=(const Timeline&) = delete;
  ~Timeline();

  /// A small index, unique on the device, for tables with an entry for each queue.
  [[nodiscard]] std::size_t slot() const { return slot_; }
  [[nodiscard]] bool is_raw() const { return tie_.load(std::memory_order_relaxed) == Tie::kRaw; }

  void attach(QueueHandle queue, Tie tie);
  /// Ends a promise, with a last event.
  void detach(Tie tie);

  /// Covers the work that a promised queue holds now, with no driver call.
  Stamp now() { return {this, open_.load()}; }
  /// Covers the same with an event, on which other queues may wait. For a call that passed this
  /// queue, promised or not.
  Stamp close();
  /// Like `close`, from a call that did not pass this queue. Null if only such a call could tell.
  Stamp close_from_outside();
  /// Makes sure that `epoch` can finish. The event also covers work that came after the epoch's
  /// frees, which may depend on anything: it is for polling only.
  void close_late(Epoch epoch);

  /// Blocks until the queue's work is done, which finishes every stamp so far. For a call that
  /// passed this queue.
  void synchronize();
  /// Asks the driver how far the queue has come.
  void poll();
  [[nodiscard]] Epoch finished() const { return finished_.load(std::memory_order_acquire); }
  [[nodiscard]] bool is_drained() const { return finished() + 1 == open_.load(); }

  [[nodiscard]] bool can_wait_for(Epoch epoch) const {
    return epoch <= waitable_.load(std::memory_order_acquire);
  }
  /// Holds back this queue's later work until `other` is finished. For a call that passed this
  /// queue, and a stamp that can be waited for.
  void wait_for(Stamp other);

 private:
  friend class TimelineTable;

  struct Mark {
    Epoch epoch = 0;
    EventHandle event = EventHandle::kNone;
  };
  static constexpr std::size_t kMaxMarks = 32;

  Stamp close_locked();
  void poll_locked();
  Epoch record_mark(std::size_t position);
  void finish(Epoch epoch);

  std::atomic<Epoch> open_{1};
  std::atomic<Epoch> finished_{0};
  std::atomic<Epoch> waitable_{0};
  const std::size_t slot_;
  std::atomic<Tie> tie_{Tie::kDestroyed};

  // TimelineTable's: what the queue is looked up by, and how many callers rely on that.
  std::atomic<std::uint64_t> key_{0};
  std::atomic<std::size_t> pins_{0};

  SpinLock lock_;
  QueueProvider& queues_;
  QueueHandle queue_{};
  /// Unfinished marks come first, oldest first; the rest keep their events as spares. The extra
  /// place is for `detach`.
  std::array<Mark, kMaxMarks + 1> marks_;
  std::size_t mark_count_ = 0;
};

inline bool Stamp::is_finished() const {
  return timeline == nullptr || epoch <= timeline->finished();
}

}  // namespace streampool::engine
