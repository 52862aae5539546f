// How a pool's memory goes back to the driver.
#include <algorithm>
#include <mutex>

#include "pool/caching/slow_path.hpp"

namespace streampool::engine {

std::size_t SlowPath::release_unpooled() {
  if (unpooled_.pending_bytes() == 0) return 0;
  const std::lock_guard lock(grower_);
  return unpooled_.release_finished();
}

bool SlowPath::blocks_to_trim() const {
  if (unpooled_.blocks_to_release() &&
      (grower_.backing().has_segments() || unpooled_.pending_bytes() != 0)) {
    return true;
  }
  if (!queues_.blocks_to_record_all()) return false;
  bool has_frameworks = false;
  caches_.for_each(
      [&](const QueueCache& cache) { has_frameworks |= cache.queue().is_framework(); });
  const std::lock_guard lock(central_);
  return has_frameworks || central_.awaits_device(nullptr);
}

SlowPath::Idle SlowPath::gather_idle() {
  reclaimer_.reclaim(Reclaimer::Drain::kAllBlocks, nullptr, DeviceEvent::kNeeded);
  // Pages on their way to or from the driver would count as neither free nor headroom.
  const std::lock_guard grower_lock(grower_);
  const std::lock_guard lock(central_);
  central_.dismantle_empty_slabs();
  central_.narrow_fences();
  return {.free_bytes = central_.free_bytes() + central_.held_back_slab_bytes(),
          .pending_bytes = central_.pending_bytes(nullptr),
          .is_work_pending = !central_.unfinished_work().empty(),
          .headroom_under_limit = quota_.headroom(Quota::Bound::kLimit)};
}

Trimmed SlowPath::trim_siblings(std::size_t bytes) {
  switch (quota_.last_refuser()) {
    case Quota::Bound::kBudget:
      return quota_.budget()->pools().trim(quota_.with_excess(bytes), this);
    case Quota::Bound::kDevice:
      return siblings_.trim(bytes, this);
    case Quota::Bound::kLimit:
      break;
  }
  return {};
}

Trimmed SlowPath::trim(std::size_t bytes) {
  device_.releases().flush();
  if (bytes == 0 || quota_.reserved() == 0) return {};
  const std::size_t aim = less_or_zero(quota_.reserved(), bytes);
  const std::size_t held = before_trim_ ? before_trim_() : 0;
  const std::size_t unpooled = release_unpooled();
  const Idle idle = gather_idle();
  const std::size_t pooled = shrink(less_or_zero(bytes, unpooled));
  // One pending byte can hold a whole page or slab, and one held block the pages around it.
  const std::size_t later =
      idle.pending_bytes + held != 0 ? less_or_zero(idle.free_bytes, pooled) + held : 0;
  // Even one that gives nothing back empties the caches.
  if (observer_ != nullptr) observer_->on_trimmed(aim);
  device_.releases().flush();
  return {unpooled + pooled, later + unpooled_.pending_bytes()};
}

std::size_t SlowPath::shrink(std::size_t bytes) {
  const std::lock_guard lock(grower_);
  const std::size_t released = grower_.shrink(bytes);
  if (released == 0) return 0;
  review_headroom(0);
  const std::lock_guard central_lock(central_);
  peak_in_use_ = std::min(peak_in_use_, quota_.reserved());
  return released;
}

void SlowPath::set_limit(std::size_t limit) {
  {
    const std::lock_guard lock(grower_);
    quota_.set_limit(limit);
    review_headroom(0);
  }
  if (observer_ != nullptr) observer_->on_limit(limit);
  trim_to(limit);
}

}  // namespace streampool::engine
