#include "pool/order/device_clock.hpp"

#include <algorithm>
#include <span>

#include "pool/base/failure.hpp"
#include "pool/base/scope_guard.hpp"
#include "pool/order/interruption.hpp"
#include "pool/order/poll_deadline.hpp"

namespace streampool::engine {

DeviceClock::~DeviceClock() {
  for (const EpochEvent& event : std::span(events_.data(), event_count_))
    queues_.destroy_event(event.handle);
}

void DeviceClock::add(EpochCounters& timeline) {
  const LockGuard lock(mutex_);
  timelines_.push_back(&timeline);
  timeline.open = open_;
  timeline.finished = finished_;
}

bool DeviceClock::is_event_harmless() const {
  return !queues_.blocks_to_record_all() && !family_.captures_unannounced();
}

void DeviceClock::close(Epoch epoch, DeviceEvent event) {
  if (event == DeviceEvent::kNone) return;
  if (event == DeviceEvent::kIfHarmless && !is_event_harmless()) return;
  const LockGuard recording(recording_);
  if (family_.is_capture_known()) return;
  event == DeviceEvent::kNeeded ? record(epoch) : record_or_log(epoch);
}

void DeviceClock::prepare_for_capture() {
  const LockGuard recording(recording_);
  if (is_in_use_ && is_event_harmless()) record_or_log(open_epoch());
}

bool DeviceClock::may_be_idle() { return !is_in_use_ || !is_event_harmless() || is_idle(); }

bool DeviceClock::is_idle() {
  // While the last probe's event is pending, the answer is known without another wait.
  if (poll() < last_probe_) return false;
  const Epoch epoch = open_epoch();
  close(epoch, DeviceEvent::kIfHarmless);
  if (open_epoch() == epoch) return false;  // No event could be recorded.
  PollDeadline deadline(queues_, policy::kIdleProbeTime);
  while (poll() < epoch) {
    if (deadline.pause()) continue;
    last_probe_ = epoch;
    return false;
  }
  return true;
}

Epoch DeviceClock::open_epoch() {
  const LockGuard lock(mutex_);
  return open_;
}

// The caller can do without the event. If it fails, the likeliest cause is a capture.
void DeviceClock::record_or_log(Epoch epoch) {
  logging_failure("recording an event for the whole device", [&] {
    ScopeGuard trying([&] { family_.note_unannounced_capture(); });
    assume_held(recording_);
    record(epoch);
    trying.dismiss();
  });
}

void DeviceClock::record(Epoch epoch) {
  LockGuard lock(mutex_);
  if (event_count_ == events_.size()) poll_locked();
  const Epoch covered = event_count_ == 0 ? finished_ : events_[event_count_ - 1].epoch;
  if (epoch <= covered || event_count_ == events_.size()) return;
  const Epoch closed = advance();
  lock.unlock();
  const EventHandle event = queues_.record_all(EventHandle::kNone);
  lock.lock();
  events_[event_count_++] = {closed, event};
}

void DeviceClock::synchronize() {
  LockGuard recording(recording_);
  if (family_.is_capture_announced()) {
    throw Failure(Failure::Cause::kInvalidArgument,
                  "a device cannot be synchronized while a capture is announced");
  }
  LockGuard lock(mutex_);
  const Epoch closed = advance();
  lock.unlock();
  const EventHandle event = queues_.record_all(EventHandle::kNone);
  const ScopeGuard recorded([&] { queues_.destroy_event(event); });
  recording.unlock();
  await_interruptibly(queues_, event);
  lock.lock();
  finish(closed);
}

// Advance, then record: a free that read the old epoch had enqueued its work before the event.
Epoch DeviceClock::advance() {
  ++open_;
  for (EpochCounters* timeline : timelines_) timeline->open = open_;
  return open_ - 1;
}

Epoch DeviceClock::poll() {
  const LockGuard lock(mutex_);
  poll_locked();
  return finished_;
}

void DeviceClock::poll_locked() {
  while (event_count_ != 0 && queues_.is_finished(events_.front().handle)) {
    finish(events_.front().epoch);
  }
}

void DeviceClock::finish(Epoch epoch) {
  if (epoch <= finished_) return;
  finished_ = epoch;
  for (EpochCounters* timeline : timelines_)
    timeline->finished.store(epoch, std::memory_order_release);
  const std::span events(events_.data(), event_count_);
  const auto unfinished = std::ranges::upper_bound(events, epoch, {}, &EpochEvent::epoch);
  for (auto event = events.begin(); event != unfinished; ++event)
    queues_.destroy_event(event->handle);
  event_count_ = static_cast<std::size_t>(events.end() - unfinished);
  std::rotate(events.begin(), unfinished, events.end());
  family_.note_progress();
}

}  // namespace streampool::engine
