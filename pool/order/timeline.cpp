#include "pool/order/timeline.hpp"

#include <algorithm>
#include <limits>
#include <span>
#include <utility>

#include "pool/base/log.hpp"
#include "pool/base/scope_guard.hpp"
#include "pool/order/interruption.hpp"

namespace streampool::engine {

Timeline::~Timeline() {
  for (const EpochEvent& event : events_) {
    if (event.handle != EventHandle::kNone) queues_.destroy_event(event.handle);
  }
}

void Timeline::attach(QueueHandle queue, QueueKind kind) {
  const LockGuard lock(mutex_);
  is_unordered_ = kind == QueueKind::kPromised && queues_.is_unordered(queue);
  queue_ = queue;
  owes_last_event_ = false;
  kind_ = kind;
  has_event_per_free_ =
      kind == QueueKind::kPromised ? queues_.needs_event_at_free(queue) : kind == QueueKind::kRaw;
  if (kind == QueueKind::kHost) epochs_.finished = std::numeric_limits<Epoch>::max();
}

void Timeline::detach(QueueKind kind) {
  const LockGuard lock(mutex_);
  kind_ = kind;  // First: the handle is not to be used again, even if the event fails.
  has_event_per_free_ = true;
  // If a call fails, the queue's last work still has an epoch that is not finished.
  ++epochs_.open;
  if (family_.is_capture_announced() && !queues_.identify(queue_)) {
    owes_last_event_ = true;
    return;
  }
  close_for_polling();
}

Fence Timeline::detach_framework() {
  const LockGuard lock(mutex_);
  kind_ = QueueKind::kWholeDevice;
  const LockGuard followed_lock(followed_lock_);
  followed_ = {};
  return now();
}

void Timeline::pass_on() {
  if (kind_ != QueueKind::kDestroyed) last_surviving_generation_ = generation();
  ++generation_;
}

void Timeline::prepare_for_capture() {
  const LockGuard lock(mutex_);
  if (kind_ == QueueKind::kPromised && !has_event_per_free() && queues_.identify(queue_))
    close_late_locked();
}

void Timeline::catch_up_after_capture() {
  const LockGuard lock(mutex_);
  if (!owes_last_event_) return;
  close_for_polling(/*is_for_all=*/true);
  owes_last_event_ = false;
}

std::optional<CapturePoint> Timeline::capture_point() {
  const LockGuard lock(mutex_);
  if (kind_ != QueueKind::kPromised || !family_.is_capture_announced()) return std::nullopt;
  return backend_.captures()->point_of(queue_);
}

bool Timeline::has_seen_end_of(std::uint64_t capture) {
  const LockGuard lock(mutex_);
  if (kind_ != QueueKind::kPromised) return false;
  return backend_.captures()->capture_of(queue_) != capture;
}

std::optional<QueueHandle> Timeline::last_queue() {
  const LockGuard lock(mutex_);
  return is_host() || is_whole_device() ? std::nullopt : std::optional(queue_);
}

[[gnu::flatten]] Fence Timeline::close() {
  if (is_device_wide()) return now();
  const LockGuard lock(mutex_);
  return close_locked();
}

Fence Timeline::try_close() noexcept {
  try {
    return close();
  } catch (const std::exception& failure) {
    log_failure("recording an event", failure);
    // Advanced, so that the timeline is not taken for drained.
    return {this, epochs_.open.fetch_add(1)};
  }
}

// A framework's streams are promised on its behalf, and another library may capture them.
bool Timeline::may_be_capturing() {
  return family_.is_capture_announced() ||
         (family_.captures_unannounced() && queues_.is_capturing(queue_));
}

Fence Timeline::close_from_outside() {
  const LockGuard lock(mutex_);
  if (kind_ == QueueKind::kDestroyed) return {this, epochs_.open - 1};
  if (is_raw() || is_whole_device()) {
    clock_.note_use();
    return whole_device_.now();
  }
  return kind_ == QueueKind::kPromised && !may_be_capturing() ? close_locked() : now();
}

Fence Timeline::cover_from_outside() {
  const LockGuard lock(mutex_);
  if (is_whole_device()) return whole_device_.now();
  if (!has_event_per_free()) return now();
  return kind_ == QueueKind::kPromised && !may_be_capturing() ? close_locked()
                                                              : Fence{this, epochs_.open - 1};
}

Fence Timeline::close_locked() {
  if (is_host()) return now();
  // With no room, the newest event moves forward: a later event covers all that an earlier one did.
  const Epoch epoch =
      record_event(event_count_ < policy::kMaxEvents ? event_count_ : event_count_ - 1);
  if (!is_unordered()) waitable_.store(epoch, std::memory_order_release);
  return {this, epoch};
}

void Timeline::close_late(Epoch epoch, DeviceEvent device_event) {
  if (is_device_wide()) return clock_.close(epoch, device_event);
  const LockGuard lock(mutex_);
  const Epoch covered = event_count_ == 0 ? finished() : events_[event_count_ - 1].epoch;
  if (epoch <= covered) return;
  // A queue with an event per free has an open epoch only where one failed, and no valid handle
  // here.
  if (!(has_event_per_free() ? family_.is_capture_known() : may_be_capturing()))
    close_late_locked();
}

void Timeline::close_late_locked() {
  // A late event must not replace one that may be waited on. A queue with no room is busy anyway.
  if (event_count_ == policy::kMaxEvents) poll_locked();
  if (event_count_ < policy::kMaxEvents)
    record_event(event_count_, /*is_for_all=*/has_event_per_free());
}

Fence Timeline::cover_wait() {
  if (!has_event_per_free()) return now();
  const LockGuard lock(mutex_);
  return {this, close_for_polling()};
}

// The newest free's event must not move past work that came after it. So with no room, it is an
// older event that gives way to that one.
Epoch Timeline::close_for_polling(bool is_for_all) {
  if (event_count_ == policy::kMaxEvents) {
    EpochEvent& newest = events_[--event_count_];
    if (can_wait_for(newest.epoch)) std::swap(events_[event_count_ - 1], newest);
  }
  return record_event(event_count_, is_for_all);
}

Epoch Timeline::record_event(std::size_t position, bool is_for_all) {
  // Advance, then record: a free that read the old epoch had enqueued its work before the event.
  const Epoch epoch = epochs_.open.fetch_add(1);
  EpochEvent& event = events_[position];
  event = {epoch,
           is_for_all ? queues_.record_all(event.handle) : queues_.record(queue_, event.handle),
           is_for_all};
  event_count_ = position + 1;
  return epoch;
}

void Timeline::poll() {
  if (is_device_wide()) {
    clock_.poll();
    return;
  }
  const LockGuard lock(mutex_);
  poll_locked();
}

void Timeline::poll_locked() {
  const std::span events(events_.data(), event_count_);
  if (events.empty()) return;
  const auto is_finished = [&](const EpochEvent& event) {
    return queues_.is_finished(event.handle);
  };
  // An idle queue takes one query, however many events it has.
  const auto unfinished = is_finished(events.back())
                              ? events.end()
                              : std::find_if_not(events.begin(), events.end() - 1, is_finished);
  if (unfinished != events.begin()) finish((unfinished - 1)->epoch);
}

bool Timeline::is_idle() {
  if (is_device_wide()) return true;
  const LockGuard lock(mutex_);
  if (has_event_per_free()) {
    poll_locked();
    return event_count_ == 0;
  }
  if (may_be_capturing()) return false;
  const Epoch epoch = epochs_.open.fetch_add(1);
  if (!queues_.is_idle(queue_)) return false;
  if (epoch > finished()) finish(epoch);
  return true;
}

void Timeline::synchronize() {
  const FenceSet covered = history();
  if (is_interruptible() && !queues_.is_idle(queue_)) {
    const EventHandle end = queues_.record(queue_, EventHandle::kNone);
    const ScopeGuard recording([&] { queues_.destroy_event(end); });
    await_interruptibly(queues_, end);
  } else {
    queues_.synchronize(queue_);
  }
  finish_all(covered);
}

void Timeline::finish(Epoch epoch) {
  epochs_.finished.store(epoch, std::memory_order_release);
  const std::span events(events_.data(), event_count_);
  const auto unfinished = std::ranges::upper_bound(events, epoch, {}, &EpochEvent::epoch);
  event_count_ = static_cast<std::size_t>(events.end() - unfinished);
  std::rotate(events.begin(), unfinished, events.end());
  family_.note_progress();
}

void Timeline::wait_for(Fence other) {
  Timeline& source = *other.timeline;
  const LockGuard lock(source.mutex_);
  if (other.is_finished()) return;
  const std::span events(source.events_.data(), source.event_count_);
  // The whole device includes this queue, and whatever depends on it.
  const auto covers = [&](const EpochEvent& event) {
    return event.epoch >= other.epoch && !event.is_for_all;
  };
  queues_.wait(queue_, std::ranges::find_if(events, covers)->handle);
}

Fence Timeline::advance() {
  if (is_device_wide()) return {};
  // With an event per free, the frees have closed their epochs. Otherwise the epoch advances before
  // the event, as in record_event.
  return {this, has_event_per_free() ? epochs_.open - 1 : epochs_.open.fetch_add(1)};
}

FenceSet Timeline::history() {
  FenceSet history = followed();
  history.add(advance());
  return history;
}

void Timeline::learn(const FenceSet& history) {
  if (std::ranges::all_of(history, [&](Fence fence) { return fence.precedes(*this); })) return;
  const Epoch since = cover_wait().epoch;
  const LockGuard lock(followed_lock_);
  follows_since_ = std::max(follows_since(), since);
  followed_.drop_finished();
  for (const Fence fence : history) {
    if (fence.timeline != this) followed_.add(fence);
  }
  family_.note_progress();
}

void Timeline::finish_all(const FenceSet& history) {
  for (const Fence fence : history) {
    const LockGuard lock(fence.timeline->mutex_);
    if (!fence.is_finished()) fence.timeline->finish(fence.epoch);
  }
}

bool Timeline::follows(Fence other) const {
  if (follows_since() == 0) return false;
  const LockGuard lock(followed_lock_);
  // A fence leaves the set only once it has finished.
  return followed_.covers(other) || other.is_finished();
}

FenceSet Timeline::followed() const {
  const LockGuard lock(followed_lock_);
  return followed_;
}

bool Timeline::follows_any() const {
  if (follows_since() == 0) return false;
  const LockGuard lock(followed_lock_);
  return !std::ranges::all_of(followed_, &Fence::is_finished);
}

}  // namespace streampool::engine
