#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "pool/base/mutex.hpp"
#include "pool/order/epoch.hpp"
#include "pool/order/family.hpp"
#include "pool/policy/tuning.hpp"
#include "pool/provider/backend.hpp"

namespace streampool::engine {

/// Whether a call may record an event for the whole device. Such an event voids every graph capture
/// under way, so none is recorded while one is known. An older driver waits for the device instead.
enum class DeviceEvent : std::uint8_t {
  kNone,
  /// Not where it would block, nor once the program has been seen to capture unannounced.
  kIfHarmless,
  kNeeded,
};

/// The progress of all of a device's work. It counts the epochs of every device-wide timeline, so
/// that one event serves them all. Its events are only ever polled.
class DeviceClock {
 public:
  DeviceClock(QueueProvider& queues, Family& family) : queues_(queues), family_(family) {}
  DeviceClock(const DeviceClock&) = delete;
  DeviceClock& operator=(const DeviceClock&) = delete;
  ~DeviceClock();

  /// For a timeline that has no fences yet, and lasts as long as the clock.
  void add(EpochCounters& timeline);

  /// Makes sure that `epoch` can finish, if `event` allows.
  void close(Epoch epoch, DeviceEvent event);
  /// Says that frees depend on the clock, so that its epochs are worth closing ahead of need.
  void note_use() { is_in_use_ = true; }
  /// Once a capture is announced: lets a recording finish, and closes the open epoch for the last
  /// time.
  void prepare_for_capture();
  /// Gives the newest finished epoch.
  Epoch poll();
  /// False if a harmless event shows work that frees may be waiting for.
  bool may_be_idle();
  /// True only if a harmless event for the whole device finishes at once.
  bool is_idle();
  /// Blocks until the work that the device holds now is done. Throws if a capture is announced.
  void synchronize();

 private:
  struct EpochEvent {
    Epoch epoch = 0;
    EventHandle handle = EventHandle::kNone;
  };

  [[nodiscard]] bool is_event_harmless() const;
  Epoch open_epoch();
  void record_or_log(Epoch epoch) SP_REQUIRES(recording_);
  void record(Epoch epoch) SP_REQUIRES(recording_);

  Epoch advance() SP_REQUIRES(mutex_);
  void poll_locked() SP_REQUIRES(mutex_);
  void finish(Epoch epoch) SP_REQUIRES(mutex_);

  QueueProvider& queues_;
  Family& family_;
  std::atomic<bool> is_in_use_{false};
  /// The latest epoch that `is_idle` gave up waiting for.
  std::atomic<Epoch> last_probe_{0};
  /// Held from the check for captures until the event is recorded, and so across a call that may
  /// wait for the device. It is locked before `mutex_`.
  Mutex recording_;

  Mutex mutex_;
  std::vector<EpochCounters*> timelines_ SP_GUARDED_BY(mutex_);
  Epoch open_ SP_GUARDED_BY(mutex_) = 1;
  Epoch finished_ SP_GUARDED_BY(mutex_) = 0;
  /// Unfinished, and oldest first.
  std::array<EpochEvent, policy::kMaxEvents> events_ SP_GUARDED_BY(mutex_);
  std::size_t event_count_ SP_GUARDED_BY(mutex_) = 0;
};

}  // namespace streampool::engine
