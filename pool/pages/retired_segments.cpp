#include "pool/pages/retired_segments.hpp"

namespace streampool::engine {

void RetiredSegments::add(std::list<Entry>& entries) noexcept {
  const LockGuard lock(mutex_);
  for (const Entry& entry : entries) bytes_ += entry.segment.size;
  entries_.splice(entries_.end(), entries);
}

std::size_t RetiredSegments::release_finished(SegmentSource& source) {
  FenceSet awaited;
  LockGuard lock(mutex_);
  for (const Entry& entry : entries_) awaited.add(entry.fences);
  lock.unlock();
  poll(awaited, DeviceEvent::kNeeded);

  std::size_t released = 0;
  // Only this call erases, so `entry` stays valid while the lock is let go.
  lock.lock();
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    if (!entry->fences.are_finished()) {
      ++entry;
      continue;
    }
    const Extent segment = entry->segment;
    lock.unlock();
    source.deallocate(segment);
    bytes_ -= segment.size;
    released += segment.size;
    lock.lock();
    entry = entries_.erase(entry);
  }
  return released;
}

void RetiredSegments::for_each(const std::function<void(Extent, Fence)>& visit) {
  const LockGuard lock(mutex_);
  for (const Entry& entry : entries_) visit(entry.segment, entry.fences.any_unfinished());
}

}  // namespace streampool::engine
