#include "pool/timeline.hpp"

#include <algorithm>
#include <mutex>
#include <span>

namespace streampool::engine {

Timeline::~Timeline() {
  for (const Mark& mark : marks_) {
    if (mark.event != EventHandle::kNone) queues_.destroy_event(mark.event);
  }
}

void Timeline::attach(QueueHandle queue, Tie tie) {
  const std::lock_guard lock(lock_);
  queue_ = queue;
  tie_ = tie;
}

void Timeline::detach(Tie tie) {
  const std::lock_guard lock(lock_);
  tie_ = tie;  // First: the handle is not to be used again, even if the event fails.
  record_mark(std::min(mark_count_, kMaxMarks));
}

Stamp Timeline::close() {
  const std::lock_guard lock(lock_);
  return close_locked();
}

Stamp Timeline::close_from_outside() {
  const std::lock_guard lock(lock_);
  if (tie_ == Tie::kRaw) return {};
  if (tie_ == Tie::kDestroyed) return {this, open_ - 1};
  return close_locked();
}

Stamp Timeline::close_locked() {
  // With no room, the newest mark moves forward: a later event covers all that an earlier one did.
  const Epoch epoch = record_mark(mark_count_ < kMaxMarks ? mark_count_ : mark_count_ - 1);
  // The whole device includes the queue that would wait, and whatever depends on it.
  if (tie_.load(std::memory_order_relaxed) != Tie::kWholeDevice) {
    waitable_.store(epoch, std::memory_order_release);
  }
  return {this, epoch};
}

void Timeline::close_late(Epoch epoch) {
  const std::lock_guard lock(lock_);
  const Epoch covered = mark_count_ == 0 ? finished() : marks_[mark_count_ - 1].epoch;
  if (epoch <= covered || tie_ != Tie::kPromised) return;
  // A late event must not replace one that may be waited on. A queue with no room is busy anyway.
  if (mark_count_ >= kMaxMarks) poll_locked();
  if (mark_count_ < kMaxMarks) record_mark(mark_count_);
}

Epoch Timeline::record_mark(std::size_t position) {
  // Advance, then record: a free that read the old epoch had enqueued its work before the event.
  const Epoch epoch = open_.fetch_add(1);
  Mark& mark = marks_[position];
  mark.event = tie_.load(std::memory_order_relaxed) == Tie::kWholeDevice
                   ? queues_.record_all(mark.event)
                   : queues_.record(queue_, mark.event);
  mark.epoch = epoch;
  mark_count_ = position + 1;
  return epoch;
}

void Timeline::poll() {
  const std::lock_guard lock(lock_);
  poll_locked();
}

void Timeline::poll_locked() {
  const std::span marks(marks_.data(), mark_count_);
  if (marks.empty()) return;
  const auto is_finished = [&](const Mark& mark) { return queues_.is_finished(mark.event); };
  // An idle queue takes one query, however many marks it has.
  const auto unfinished = is_finished(marks.back())
                              ? marks.end()
                              : std::find_if_not(marks.begin(), marks.end() - 1, is_finished);
  if (unfinished != marks.begin()) finish((unfinished - 1)->epoch);
}

void Timeline::synchronize() {
  const Epoch epoch = open_.fetch_add(1);
  queues_.synchronize(queue_);
  const std::lock_guard lock(lock_);
  if (epoch > finished()) finish(epoch);
}

void Timeline::finish(Epoch epoch) {
  finished_.store(epoch, std::memory_order_release);
  const std::span marks(marks_.data(), mark_count_);
  const auto unfinished = std::ranges::upper_bound(marks, epoch, {}, &Mark::epoch);
  mark_count_ = static_cast<std::size_t>(marks.end() - unfinished);
  std::rotate(marks.begin(), unfinished, marks.end());
}

void Timeline::wait_for(Stamp other) {
  Timeline& source = *other.timeline;
  const std::lock_guard lock(source.lock_);
  if (other.is_finished()) return;
  const std::span marks(source.marks_.data(), source.mark_count_);
  queues_.wait(queue_, std::ranges::lower_bound(marks, other.epoch, {}, &Mark::epoch)->event);
}

}  // namespace streampool::engine
