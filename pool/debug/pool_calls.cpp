// A pool's side of the debug knob.
#include <mutex>

#include "pool/debug/debugger.hpp"
#include "pool/device/asan_view.hpp"
#include "pool/pool.hpp"

namespace streampool::engine {

std::unique_ptr<Debugger> Pool::make_debugger(const PoolContext& context) {
  return std::make_unique<Debugger>(
      context, settings_, asan_,
      [this](Block& block, const FenceSet& work) { release_held(block, work); });
}

std::unique_lock<Debugger> Pool::lock_debugger() {
  return debugger_ != nullptr ? std::unique_lock(*debugger_) : std::unique_lock<Debugger>();
}

// The block counts as free from now on, but is in no free list until `release_held`.
void Pool::quarantine(Address address, Block& block, Timeline& queue) {
  QueueCache& cache = cache_of(queue);
  const std::size_t size = block.size;
  const auto retire = [&] {
    FenceSet work = close_users(block, queue);
    notes_.forget(block);
    const std::lock_guard cache_lock(cache);
    const std::lock_guard central_lock(central_);
    block.is_live = false;
    cache.count_free(block);
    cache.report(central_);
    return work;
  };
  if (!debugger_->hold(address, follows_all_work(block, queue) ? &queue : nullptr, retire)) {
    reject_pointer(address);
  }
  logging_failure("checking freed blocks", [&] {
    catch_up_with_frees();
    limit_what_is_kept(size, queue);
  });
}

void Pool::release_held(Block& block, const FenceSet& work) {
  FenceSet fences = work;
  const std::lock_guard lock(central_);
  for (const Fence fence : fences) central_.add_queue(*fence.timeline);
  if (is_unpooled(block.requested)) return supply_.unpooled().retire(block, std::move(fences));
  central_.reserve_shared();
  central_.put_shared(&block, std::move(fences));
}

void Pool::catch_up_with_frees() {
  if (debugger_ != nullptr) {
    debugger_->sweep();
    if (!supply_.blocks_to_trim()) supply_.release_unpooled();
  }
  if (asan_ != nullptr) asan_->catch_up();
}

void Pool::excuse_from_leaks(Address address) {
  if (debugger_ != nullptr) debugger_->excuse_from_leaks(address);
}

void Pool::report_on_drop() {
  if (debugger_ == nullptr) return;
  debugger_->report_leaks("as it is dropped");
  debugger_->check_all();
}

}  // namespace streampool::engine
