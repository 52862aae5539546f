#include "pool/order/timeline_table.hpp"

#include <algorithm>
#include <optional>

namespace streampool::engine {

TimelineTable::TimelineTable(Backend& backend, Family& family)
    : backend_(backend),
      queues_(backend.queues()),
      family_(family),
      clock_(queues_, family),
      whole_device_(backend, family, clock_, nullptr),
      host_(backend, family, clock_, &whole_device_) {
  clock_.add(whole_device_.epochs_);
  whole_device_.attach({}, Timeline::QueueKind::kWholeDevice);
  host_.attach({}, Timeline::QueueKind::kHost);
}

Timeline& TimelineTable::promise(QueueHandle queue) {
  const std::optional<std::uint64_t> identity = queues_.identify(queue);
  const Key key = identity ? withdrawn_key(*identity) : kNoKey;
  const LockGuard lock(mutex_);
  const auto withdrawn = by_key_.extract(key);
  Timeline& timeline = withdrawn ? *withdrawn.mapped() : vacant_timeline();
  timeline.attach(queue, Timeline::QueueKind::kPromised);
  timeline.key_ = key;
  return timeline;
}

void TimelineTable::withdraw(Timeline& timeline, bool destroyed) {
  timeline.detach(destroyed ? Timeline::QueueKind::kDestroyed : Timeline::QueueKind::kRaw);
  const LockGuard lock(mutex_);
  const Key key = timeline.key_;
  if (destroyed || key == kNoKey || !by_key_.emplace(key, &timeline).second) {
    withdrawn_.push_back(&timeline);
  }
}

Timeline& TimelineTable::add_framework(QueueHandle queue) {
  clock_.note_use();
  LockGuard lock(mutex_);
  // A pool with memory to spare never misses, and so would never let these pass on.
  if (withdrawn_frameworks_.size() >= policy::kMaxWithdrawnFrameworks) {
    const Epoch oldest = withdrawn_frameworks_.front().epoch;
    lock.unlock();
    clock_.close(oldest, DeviceEvent::kIfHarmless);
    clock_.poll();
    lock.lock();
  }
  Timeline* timeline = nullptr;
  if (!withdrawn_frameworks_.empty() && withdrawn_frameworks_.front().is_finished()) {
    timeline = withdrawn_frameworks_.front().timeline;
    withdrawn_frameworks_.pop_front();
    timeline->pass_on();
  } else {
    timeline = &add_timeline();
    clock_.add(timeline->epochs_);
  }
  timeline->attach(queue, Timeline::QueueKind::kFramework);
  return *timeline;
}

void TimelineTable::withdraw_framework(Timeline& timeline) {
  const LockGuard lock(mutex_);
  withdrawn_frameworks_.push_back(timeline.detach_framework());
}

void TimelineTable::prepare_for_capture() {
  clock_.prepare_for_capture();
  const LockGuard lock(mutex_);
  for (const std::unique_ptr<Timeline>& timeline : timelines_) timeline->prepare_for_capture();
}

void TimelineTable::catch_up_after_capture() {
  const LockGuard lock(mutex_);
  for (const std::unique_ptr<Timeline>& timeline : timelines_) timeline->catch_up_after_capture();
}

void TimelineTable::synchronize() {
  FenceSet covered;
  LockGuard lock(mutex_);
  for (const std::unique_ptr<Timeline>& timeline : timelines_) covered.add(timeline->advance());
  lock.unlock();
  clock_.synchronize();
  Timeline::finish_all(covered);
}

bool TimelineTable::are_promised_queues_idle() {
  if (!clock_.may_be_idle()) return false;
  const LockGuard lock(mutex_);
  return std::ranges::all_of(timelines_, &Timeline::is_idle);
}

TimelineTable::Pin TimelineTable::find_or_add(Key key, QueueHandle queue,
                                              Timeline::QueueKind kind) {
  const LockGuard lock(mutex_);
  auto entry = by_key_.find(key);
  if (entry == by_key_.end()) {
    queues_.check_queue(queue);
    Timeline& timeline = vacant_timeline();
    entry = by_key_.emplace(key, &timeline).first;
    timeline.attach(queue, kind);
    if (kind == Timeline::QueueKind::kRaw && kept_count_ < policy::kKeptRawTimelines) {
      ++kept_count_;
      timeline.is_kept_ = true;
    }
    timeline.key_ = key;
  }
  add_hint(key, *entry->second);
  return pin(*entry->second);
}

void TimelineTable::add_hint(Key key, Timeline& timeline) {
  std::size_t place = first_hint(key);
  for (std::size_t way = 0; way < kHintWays; ++way) {
    const Timeline* const hint = hints_[first_hint(key) ^ way];
    // An entry is stale once its timeline has a key that leads elsewhere.
    if (hint == nullptr || (first_hint(hint->key_) ^ first_hint(key)) >= kHintWays) {
      place ^= way;
      break;
    }
  }
  hints_[place] = &timeline;
}

Timeline& TimelineTable::vacant_timeline() {
  if (by_key_.size() >= next_sweep_at_) sweep_raw();
  // Two tries for each one added keep the list from growing behind a few busy timelines.
  for (std::size_t tries = std::min<std::size_t>(withdrawn_.size(), 2); tries > 0; --tries) {
    Timeline* const oldest = withdrawn_.front();
    const bool retired = try_retire(*oldest);
    if (!retired) withdrawn_.push_back(oldest);
    withdrawn_.pop_front();
    if (!retired) continue;
    oldest->pass_on();
    return *oldest;
  }
  return add_timeline();
}

Timeline& TimelineTable::add_timeline() {
  timelines_.push_back(std::make_unique<Timeline>(backend_, family_, clock_, &whole_device_));
  count_ = timelines_.size();
  return *timelines_.back();
}

bool TimelineTable::try_retire(Timeline& timeline) {
  timeline.poll();
  const Key key = timeline.key_.exchange(kNoKey);
  if (timeline.pins_ == 0 && timeline.is_drained()) return true;
  timeline.key_ = key;
  return false;
}

// Nothing tells of a raw queue's end, so any that is idle goes. One that still exists comes back
// with its next call.
void TimelineTable::sweep_raw() {
  for (auto entry = by_key_.begin(); entry != by_key_.end();) {
    Timeline& timeline = *entry->second;
    if (timeline.is_raw() && !timeline.is_kept_ && try_retire(timeline)) {
      entry = by_key_.erase(entry);
      withdrawn_.push_front(&timeline);
    } else {
      ++entry;
    }
  }
  next_sweep_at_ = std::max(policy::kMinRawBeforeSweep, 2 * by_key_.size());
}

}  // namespace streampool::engine
