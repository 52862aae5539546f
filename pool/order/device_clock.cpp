#include "pool/order/device_clock.hpp"

#include <algorithm>
#include <span>

#include "pool/base/failure.hpp"
#include "pool/base/scope_guard.hpp"
#include "pool/order/timeline.hpp"

namespace streampool::engine {

DeviceClock::~DeviceClock() {
  for (const EpochEvent& mark : std::span(marks_.data(), mark_count_))
    queues_.destroy_event(mark.event);
}

void DeviceClock::add(Timeline& timeline) {
  const std::lock_guard lock(mutex_);
  timelines_.push_back(&timeline);
  timeline.open_ = open_;
  timeline.finished_ = finished_;
}

bool DeviceClock::is_event_harmless() const {
  return !queues_.blocks_to_record_all() && !family_.captures_unannounced();
}

void DeviceClock::close(Epoch epoch, DeviceEvent event) {
  if (event == DeviceEvent::kNone) return;
  if (event == DeviceEvent::kIfHarmless && !is_event_harmless()) return;
  const std::lock_guard recording(recording_);
  if (family_.is_capture_known()) return;
  event == DeviceEvent::kNeeded ? record(epoch) : record_or_log(epoch);
}

void DeviceClock::prepare_for_capture() {
  const std::lock_guard recording(recording_);
  if (is_in_use_ && is_event_harmless()) record_or_log(open_epoch());
}

bool DeviceClock::may_be_idle() {
  if (!is_in_use_ || !is_event_harmless()) return true;
  const Epoch epoch = open_epoch();
  close(epoch, DeviceEvent::kIfHarmless);
  const std::lock_guard lock(mutex_);
  poll_locked();
  return finished_ >= epoch;
}

Epoch DeviceClock::open_epoch() {
  const std::lock_guard lock(mutex_);
  return open_;
}

// The caller can do without the event. If it fails, the likeliest cause is a capture.
void DeviceClock::record_or_log(Epoch epoch) {
  logging_failure("recording an event for the whole device", [&] {
    ScopeGuard trying([&] { family_.note_unannounced_capture(); });
    record(epoch);
    trying.dismiss();
  });
}

void DeviceClock::record(Epoch epoch) {
  std::unique_lock lock(mutex_);
  if (mark_count_ == marks_.size()) poll_locked();
  const Epoch covered = mark_count_ == 0 ? finished_ : marks_[mark_count_ - 1].epoch;
  if (epoch <= covered || mark_count_ == marks_.size()) return;
  const Epoch closed = advance();
  lock.unlock();
  const EventHandle event = queues_.record_all(EventHandle::kNone);
  lock.lock();
  marks_[mark_count_++] = {closed, event};
}

void DeviceClock::synchronize() {
  std::unique_lock recording(recording_);
  if (family_.is_capture_announced()) {
    throw Failure(Failure::Cause::kInvalidArgument,
                  "a device cannot be synchronized while a capture is announced");
  }
  std::unique_lock lock(mutex_);
  const Epoch closed = advance();
  lock.unlock();
  const EventHandle event = queues_.record_all(EventHandle::kNone);
  const ScopeGuard recorded([&] { queues_.destroy_event(event); });
  recording.unlock();
  queues_.await(event);
  lock.lock();
  finish(closed);
}

// Advance, then record: a free that read the old epoch had enqueued its work before the event.
Epoch DeviceClock::advance() {
  ++open_;
  for (Timeline* timeline : timelines_) timeline->open_ = open_;
  return open_ - 1;
}

void DeviceClock::poll() {
  const std::lock_guard lock(mutex_);
  poll_locked();
}

void DeviceClock::poll_locked() {
  while (mark_count_ != 0 && queues_.is_finished(marks_.front().event)) {
    finish(marks_.front().epoch);
  }
}

void DeviceClock::finish(Epoch epoch) {
  if (epoch <= finished_) return;
  finished_ = epoch;
  for (Timeline* timeline : timelines_) timeline->finished_.store(epoch, std::memory_order_release);
  const std::span marks(marks_.data(), mark_count_);
  const auto unfinished = std::ranges::upper_bound(marks, epoch, {}, &EpochEvent::epoch);
  for (auto mark = marks.begin(); mark != unfinished; ++mark) queues_.destroy_event(mark->event);
  mark_count_ = static_cast<std::size_t>(marks.end() - unfinished);
  std::rotate(marks.begin(), unfinished, marks.end());
  family_.note_progress();
}

}  // namespace streampool::engine
