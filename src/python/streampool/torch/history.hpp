// What torch.cuda.memory._record_memory_history asks for.
#pragma once

#include <c10/util/ApproximateClock.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "ledger.hpp"

namespace streampool::pytorch {

/// The caller holds the allocator's lock, but for `gather` and the two questions.
class History {
 public:
  using Action = caching::TraceEntry::Action;

  void configure(bool is_enabled, caching::CreateContextFn gatherer, std::size_t capacity,
                 caching::RecordContext when, bool clear, const std::vector<std::string>& skipped) {
    std::set<Action> actions;
    for (const std::string& name : skipped) {
      actions.insert(c10::CachingDeviceAllocator::parseTraceEntryAction(name));
    }
    skipped_ = std::move(actions);
    is_enabled_ = is_enabled;
    gatherer_ = gatherer;
    when_ = is_enabled ? when : caching::RecordContext::NEVER;
    capacity_ = std::max<std::size_t>(capacity, 1);
    if (clear || !is_enabled) {
      entries_.clear();
      annotations_.clear();
    }
  }
  [[nodiscard]] bool is_enabled() const { return is_enabled_; }
  [[nodiscard]] bool has_listeners() const { return is_enabled_ || has_trackers_; }

  /// The caller's stack, if stacks are wanted at this level. It may take Python's lock.
  [[nodiscard]] Context gather(caching::RecordContext level) const {
    const caching::CreateContextFn gatherer = gatherer_;
    return when_ >= level && gatherer != nullptr ? gatherer() : nullptr;
  }

  void record(Action action, const void* address, const Block& block, Context context,
              const std::string& note = metadata) {
    if (!has_listeners()) return;
    caching::TraceEntry entry(action, block.device, reinterpret_cast<std::size_t>(address),
                              block.requested, block.stream, block.private_pool,
                              c10::getApproximateTime(),
                              when_ >= caching::RecordContext::ALLOC ? std::move(context) : nullptr,
                              compile_contexts.empty() ? "N/A" : compile_contexts.back(), note);
    if (!block.is_native) {
      for (const caching::AllocatorTraceTracker& tracker : trackers_) tracker(entry);
    }
    if (is_enabled_ && !skipped_.contains(action)) push(entries_[block.device], std::move(entry));
  }

  void announce_segment_end(c10::DeviceIndex device, c10::MempoolId_t pool, std::size_t address,
                            std::size_t size) const {
    const caching::TraceEntry entry(Action::SEGMENT_FREE, device, address, size, nullptr, pool,
                                    c10::getApproximateTime());
    for (const caching::AllocatorTraceTracker& tracker : trackers_) {
      try {
        tracker(entry);
      } catch (const c10::Error&) {
        continue;  // It had not registered that one.
      }
    }
  }

  void annotate(c10::DeviceIndex device,
                const std::vector<std::pair<std::string, std::string>>& fields) {
    if (!is_enabled_) return;
    c10::CachingDeviceAllocator::AnnotationEntry entry(device, c10::getApproximateTime());
    for (const auto& [name, value] : fields) entry.recordUserMetadata(name, value);
    push(annotations_, std::move(entry));
  }

  void add_tracker(caching::AllocatorTraceTracker tracker) {
    trackers_.push_back(std::move(tracker));
    has_trackers_ = true;
  }

  /// `snapshot` has a list of traces for each device.
  void copy_to(caching::SnapshotInfo& snapshot) {
    const auto to_nanoseconds = clock_.makeConverter();
    const auto with_unix_time = [&](auto entry) {
      entry.time_.t_ = to_nanoseconds(entry.time_.approx_t_) / 1000;
      return entry;
    };
    for (const auto& [device, entries] : entries_) {
      for (const auto& entry : entries) {
        snapshot.device_traces.at(device).push_back(with_unix_time(entry));
      }
    }
    for (const auto& entry : annotations_) {
      snapshot.external_annotations.push_back(with_unix_time(entry));
    }
  }

  static inline thread_local std::string metadata;
  static inline thread_local std::vector<std::string> compile_contexts;

 private:
  template <typename Entry>
  void push(std::deque<Entry>& entries, Entry entry) const {
    entries.push_back(std::move(entry));
    while (entries.size() > capacity_) entries.pop_front();
  }

  std::atomic<bool> is_enabled_{false};
  std::atomic<bool> has_trackers_{false};
  std::atomic<caching::CreateContextFn> gatherer_{nullptr};
  std::atomic<caching::RecordContext> when_{caching::RecordContext::NEVER};
  std::size_t capacity_ = 1;
  std::set<Action> skipped_;
  std::map<c10::DeviceIndex, std::deque<caching::TraceEntry>> entries_;
  std::deque<c10::CachingDeviceAllocator::AnnotationEntry> annotations_;
  std::vector<caching::AllocatorTraceTracker> trackers_;
  c10::ApproximateClockToUnixTimeConverter clock_;
};

}  // namespace streampool::pytorch
