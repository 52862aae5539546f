#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "pool/base/biased_lock.hpp"
#include "pool/base/spin_lock.hpp"
#include "pool/order/device_clock.hpp"
#include "pool/order/family.hpp"
#include "pool/order/fence.hpp"
#include "pool/provider/backend.hpp"

namespace streampool::engine {

/// One queue's progress, as far as events have shown it. One event closes an epoch for every free
/// in it, so most frees need no driver call.
///
/// A timeline whose work is all finished may pass to another queue. Its epochs go on counting, so
/// the fences that still name it stay finished.
///
/// A device-wide timeline records no events. Its epochs are the DeviceClock's, so its fences stand
/// for all work that the device held, and no queue can wait for them or follow them.
class alignas(64) Timeline {
 public:
  enum class QueueKind : std::uint8_t {
    kPromised,     ///< The handle is valid at all times.
    kRaw,          ///< The handle is valid only during a call that passes it.
    kDestroyed,    ///< The last event covers all that the queue ever did.
    kWholeDevice,  ///< Device-wide, and no queue's own.
    kFramework,    ///< Device-wide, and one queue's own. The handle is valid as a raw one is.
    kHost,  ///< Stands for synchronous calls, which leave no work behind and wait for no event.
  };

  /// `whole_device` is null for that timeline itself.
  Timeline(Backend& backend, Family& family, DeviceClock& clock, Timeline* whole_device)
      : slot_(family.take_slot()),
        family_(family),
        backend_(backend),
        queues_(backend.queues()),
        clock_(clock),
        whole_device_(whole_device != nullptr ? *whole_device : *this) {}
  Timeline(const Timeline&) = delete;
  Timeline& operator=(const Timeline&) = delete;
  ~Timeline();

  /// A small index, unique in the family, for tables with an entry for each queue.
  [[nodiscard]] std::size_t slot() const { return slot_; }
  [[nodiscard]] bool is_raw() const { return kind() == QueueKind::kRaw; }
  [[nodiscard]] bool is_host() const { return kind() == QueueKind::kHost; }
  [[nodiscard]] bool is_framework() const { return kind() == QueueKind::kFramework; }
  [[nodiscard]] bool is_whole_device() const { return kind() == QueueKind::kWholeDevice; }
  /// It never changes once the timeline is in use.
  [[nodiscard]] bool is_device_wide() const {
    const QueueKind now = kind();
    return now == QueueKind::kWholeDevice || now == QueueKind::kFramework;
  }
  /// Whether each free closes its epoch, since no later event could.
  [[nodiscard]] bool has_event_per_free() const {
    return has_event_per_free_.load(std::memory_order_relaxed);
  }
  /// As `QueueProvider::is_unordered`.
  [[nodiscard]] bool is_unordered() const { return is_unordered_.load(std::memory_order_relaxed); }
  [[nodiscard]] Backend& backend() const { return backend_; }
  /// For a call that passed this queue.
  [[nodiscard]] QueueHandle queue() const { return queue_; }
  /// The handle that it has or last had, to name it by. Empty for the host and the whole device.
  std::optional<QueueHandle> last_queue();
  [[nodiscard]] Timeline& whole_device() const { return whole_device_; }

  void attach(QueueHandle queue, QueueKind kind);
  /// Ends a promise, with a last event.
  void detach(QueueKind kind);
  /// Ends a framework's use. The timeline may pass on once the result has finished.
  Fence detach_framework();
  /// Starts a new generation, before it is attached to another queue.
  void pass_on();
  /// Counts the queues that have had it, from 1.
  [[nodiscard]] std::uint64_t generation() const { return generation_; }
  /// The last of the earlier ones that is not known to have been destroyed, or 0.
  [[nodiscard]] std::uint64_t last_surviving_generation() const {
    return last_surviving_generation_;
  }

  /// Covers the work that the queue holds now, with no driver call. Not where `has_event_per_free`.
  Fence now() { return {this, epochs_.open.load()}; }
  /// Covers the same with an event, on which other queues may wait. For a call that passed this
  /// queue, promised or not. On a device-wide timeline it is `now`.
  Fence close();
  /// The same for a call that must not fail. If the event does, that is logged, and the fence
  /// awaits a late one.
  Fence try_close() noexcept;
  /// The cheaper of the two that will do.
  Fence cover() { return has_event_per_free() ? close() : now(); }
  /// Like `cover`, after a wait. No free made that fence, so no other queue may wait for it.
  Fence cover_wait();
  /// Like `close`, from a call that did not pass this queue. For a raw queue it is the whole
  /// device's fence. Where an event could void a capture, the fence is left open.
  Fence close_from_outside();
  /// Like `cover`, from a call that did not pass this queue. For a raw queue it covers only the
  /// work up to the last event.
  Fence cover_from_outside();
  /// Makes sure that `epoch` can finish, which on a device-wide timeline is up to `device_event`.
  /// The event also covers work that came after the epoch's frees, which may depend on anything: it
  /// is for polling only.
  void close_late(Epoch epoch, DeviceEvent device_event = DeviceEvent::kNone);
  /// Ends the open epoch with no event. The result covers every fence so far, and is for the caller
  /// to finish once it has seen the queue's present work done. Null on a device-wide timeline.
  Fence advance();

  /// Once a capture is announced: closes the open epoch while it still can, and lets calls that are
  /// recording on the queue finish.
  void prepare_for_capture();
  /// Once none is announced any more: records what `detach` could not.
  void catch_up_after_capture();
  /// Empty unless the queue is promised and capturing.
  std::optional<CapturePoint> capture_point();
  /// For a capture that the queue took part in. False unless it is known to be over.
  bool has_seen_end_of(std::uint64_t capture);

  /// Blocks until the queue's work is done, which finishes its `history`. For a call that passed
  /// this queue.
  void synchronize();
  /// Asks the driver how far the queue has come.
  void poll();
  /// Whether the queue has done all its work, or with an event per free, all up to its last event.
  bool is_idle();
  [[nodiscard]] Epoch finished() const { return epochs_.finished.load(std::memory_order_acquire); }
  [[nodiscard]] bool is_drained() const { return finished() + 1 == epochs_.open.load(); }

  [[nodiscard]] bool can_wait_for(Epoch epoch) const {
    return epoch <= waitable_.load(std::memory_order_acquire);
  }
  /// Holds back this queue's later work until `other` is finished. For a call that passed this
  /// queue, and a fence that can be waited for.
  void wait_for(Fence other);

  /// The fences, of any queue, that an event is sure to cover if it is recorded on this one next.
  FenceSet history();
  /// This queue has just been made to wait for an event with that history.
  void learn(const FenceSet& history);
  /// An event with that history has finished.
  static void finish_all(const FenceSet& history);
  /// Whether the program's own waits keep this queue's later work behind `other`. It may also be
  /// true of a fence that has finished.
  [[nodiscard]] bool follows(Fence other) const;
  [[nodiscard]] bool follows_any() const;
  [[nodiscard]] FenceSet followed() const;
  /// An epoch of this queue's that covers all that it follows.
  [[nodiscard]] Epoch follows_since() const { return follows_since_; }

 private:
  friend class TimelineTable;

  struct EpochEvent {
    Epoch epoch = 0;
    EventHandle handle = EventHandle::kNone;
    /// It was recorded for the whole device.
    bool is_for_all = false;
  };

  [[nodiscard]] QueueKind kind() const { return kind_.load(std::memory_order_relaxed); }
  bool may_be_capturing();
  Fence close_locked() SP_REQUIRES(mutex_);
  void close_late_locked() SP_REQUIRES(mutex_);
  void poll_locked() SP_REQUIRES(mutex_);
  Epoch close_for_polling(bool is_for_all = false) SP_REQUIRES(mutex_);
  Epoch record_event(std::size_t position, bool is_for_all = false) SP_REQUIRES(mutex_);
  void finish(Epoch epoch) SP_REQUIRES(mutex_);

  EpochCounters epochs_;
  std::atomic<Epoch> waitable_{0};
  const std::size_t slot_;
  std::atomic<QueueKind> kind_{QueueKind::kDestroyed};
  std::atomic<bool> has_event_per_free_{true};
  std::atomic<bool> is_unordered_{false};

  // TimelineTable's: what the queue is looked up by, and how many callers rely on that.
  std::atomic<std::uint64_t> key_{0};
  std::atomic<std::size_t> pins_{0};
  /// It will never pass on, so pins are no longer counted.
  std::atomic<bool> is_kept_{false};
  std::atomic<std::uint64_t> generation_{1};
  std::atomic<std::uint64_t> last_surviving_generation_{0};

  /// Unlike `mutex_`, it is never held across a driver call, and may be taken under any other.
  mutable SpinLock followed_lock_;
  FenceSet followed_ SP_GUARDED_BY(followed_lock_);
  std::atomic<Epoch> follows_since_{0};

  /// It is held across driver calls, and any of those may block. Each raw free takes it.
  BiasedMutex mutex_;
  Family& family_;
  Backend& backend_;
  QueueProvider& queues_;
  DeviceClock& clock_;
  Timeline& whole_device_;
  QueueHandle queue_{};
  /// Unfinished ones come first, oldest first. The handles of the rest are spares.
  std::array<EpochEvent, policy::kMaxEvents> events_ SP_GUARDED_BY(mutex_);
  std::size_t event_count_ SP_GUARDED_BY(mutex_) = 0;
  /// The promise ended during a capture on the queue.
  bool owes_last_event_ SP_GUARDED_BY(mutex_) = false;
};

/// A queue that takes part in a capture, valid or not, and so can take no event of the pool's.
struct CapturingQueue {
  QueueHandle handle{};
  /// Covers its work from before the capture: its own timeline, or the whole device's if it is raw.
  Timeline& earlier;
};

/// Finds out which of the fences have finished, after making sure that each can.
template <typename Fences>
void poll(const Fences& fences, DeviceEvent device_event) {
  for (const Fence fence : fences) {
    fence.timeline->close_late(fence.epoch, device_event);
    fence.timeline->poll();
  }
}

inline bool Fence::is_finished() const {
  return timeline == nullptr || epoch <= timeline->finished();
}

}  // namespace streampool::engine
