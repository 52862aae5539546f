#include "pool/caching/caching_allocator.hpp"

#include <algorithm>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "pool/heap/block_map.hpp"

namespace streampool::engine {

CachingAllocator::CachingAllocator(const PoolContext& context, const Settings& settings,
                                   Owner& owner, const TrimPool& trim_pool)
    : settings_(settings),
      device_(context.device),
      owner_(owner),
      quota_(context.memory(), settings.limit, context.budget, context.siblings()),
      central_(device_.family(), quota_, owner,
               std::max<std::size_t>(settings.capacity.value_or(kUnlimited), 1)),
      mapper_(context, settings, owner, quota_, central_, reclaimer_, monitor_),
      slow_path_(context, settings_, trim_pool, quota_, central_, reclaimer_, monitor_, mapper_) {
  monitor_.set_max_pending(settings.max_pending);
  central_.add_queue(device_.timelines().whole_device());
}

CachingAllocator::~CachingAllocator() {
  // A pool whose opening failed may have its initial size, and nobody has trimmed it.
  if (caches_.count() == 0) mapper_.release_all();
}

QueueCache& CachingAllocator::add_queue(Timeline& queue) {
  central_.add_queue(queue, policy::has_many_queues(caches_.active_count() + 1));
  central_.add_queue(queue.whole_device());
  QueueCache& cache = caches_.add(queue, central_, settings_.capacity);
  monitor_.review_events(&cache);
  return cache;
}

QueueCache& CachingAllocator::add_queue_to_allocate(Timeline& queue) {
  mapper_.check_not_paused();
  return add_queue(queue);
}

Allocation CachingAllocator::allocate(Layout layout, std::size_t requested, Timeline& queue) {
  const std::size_t size = std::max(layout.size, settings_.min_bucket_size);
  const Address address = allocate(size, layout.alignment, requested, queue);
  return {address, BlockMap::find(address)};
}

[[gnu::flatten]] Address CachingAllocator::allocate_uncached(const Request& request,
                                                             std::size_t requested,
                                                             QueueCache& cache) {
  caches_.note_miss();
  const bool reclaims =
      !request.is_small() && caches_.count() > 1 && reclaimer_.is_due(request, cache);
  if (reclaims) {
    cache.prepare_for_cut();
    reclaimer_.reclaim_for(request, cache.queue());
  }
  if (const Address address = cache.refill(request, requested, reclaims)) return address;
  return allocate_after_miss(request, requested, cache);
}

[[gnu::noinline]] Address CachingAllocator::allocate_after_miss(const Request& request,
                                                                std::size_t requested,
                                                                QueueCache& cache) {
  Miss miss{request, cache.queue()};
  Block* const blocks = slow_path_.obtain(miss);
  if (blocks != nullptr) return cache.hand_out(*blocks, requested, miss.cost);
  cache.count_failure(request.layout().size, miss.cost);
  return 0;
}

void CachingAllocator::deallocate_with_other_users(Block& block, Timeline& queue) {
  QueueCache& cache = cache_of(queue);
  if (!metadata_.is_last_user(block, queue)) {
    return cache.deallocate_multi_fence(block, metadata_.fence_all_work(block, queue), metadata_);
  }
  // A tag, a use on this very queue, or a wait that the program has made, is no reason for an
  // event.
  if (!queue.has_event_per_free()) {
    metadata_.forget(block);
    return cache.deallocate(block);
  }
  // The event may fail, and the block then keeps its metadata.
  const Fence fence = queue.close();
  metadata_.forget(block);
  cache.put(block, fence);
}

Block* CachingAllocator::find(Address address) {
  Block* const block = BlockMap::find(address);
  return is_live_at(block, address, owner_) ? block : nullptr;
}

void CachingAllocator::add_user(Block& block, Timeline& queue) {
  expect_fences_of(queue);
  metadata_.add_user(block, queue);
}

void CachingAllocator::add_work(Block& block, const FenceSet& work) {
  for (const Fence fence : work) expect_fences_of(*fence.timeline);
  metadata_.add_work(block, work);
}

// A queue gets a cache too, since it then counts among those that use the pool.
void CachingAllocator::expect_fences_of(Timeline& timeline) {
  if (&timeline == &timeline.whole_device()) return central_.add_queue(timeline);
  cache_of(timeline);
}

bool CachingAllocator::take_initial_size() {
  if (settings_.initial_size > quota_.capacity()) return false;
  central_.set_spill(policy::Spill::always());
  Miss miss{{std::max(settings_.initial_size, kMinPage), kMinAlignment},
            device_.timelines().whole_device()};
  Block* const block = slow_path_.obtain(miss);
  if (block == nullptr) return false;
  central_.put(block);
  central_.settle(Heap::Merging::kAbsorbReady);
  // Until the pool has to grow, so that work that fits needs no driver call.
  central_.set_spill(policy::Spill::always());
  central_.admit_all();
  return true;
}

Block* CachingAllocator::split(Allocation allocation, Address boundary) {
  return &central_.split(*allocation.block, boundary);
}

Extent CachingAllocator::whole_pages_of(const Block& block, Extent part) {
  const Extent whole = block.extent();
  const auto page_at = [&](Address address) {
    return block.window != Window::kNone ? mapper_.page_in_window(block, address)
                                         : Extent{round_down(address, kMinPage), kMinPage};
  };
  if (whole.size <= kMinPage) return {};
  // What stays on either side has to be a large block.
  const Address start =
      part.address == whole.address
          ? whole.address
          : page_at(std::max(part.address - 1, whole.address + kMaxSmallSize)).end();
  const Address end = part.end() == whole.end()
                          ? whole.end()
                          : page_at(std::min(part.end(), whole.end() - kMaxSmallSize - 1)).address;
  return end > start + kMaxSmallSize ? Extent{start, end - start} : Extent{};
}

Trimmed CachingAllocator::trim(std::size_t bytes) {
  const std::size_t retired = mapper_.release_retired();
  const PageMapper::Idle idle = mapper_.gather_idle();
  const std::size_t pages = mapper_.trim(less_or_zero(bytes, retired));
  // One pending byte can hold a whole page or segment.
  const std::size_t later = idle.pending_bytes != 0 ? less_or_zero(idle.free_bytes, pages) : 0;
  return {retired + pages, later + mapper_.retired().bytes()};
}

bool CachingAllocator::blocks_to_trim() {
  if (mapper_.blocks_to_release()) return true;
  if (!device_.backend().queues().blocks_to_record_all()) return false;
  bool has_frameworks = false;
  caches_.for_each(
      [&](const QueueCache& cache) { has_frameworks |= cache.queue().is_framework(); });
  return has_frameworks || central_.device_backlog(nullptr).has_value();
}

void CachingAllocator::inspect(HeapSnapshot& snapshot) {
  std::unordered_map<Address, std::pair<std::string, CallSiteId>> names;
  caches_.inspect(snapshot, [&] {
    central_.inspect(snapshot);
    if (!snapshot.has_items) return;
    metadata_.for_each_named([&](const Block& block, const std::string& tag, CallSiteId site) {
      names[block.address] = {tag, site};
    });
  });
  for (HeapSnapshot::Item& item : snapshot.items) {
    if (auto name = names.extract(item.extent.address)) {
      std::tie(item.tag, item.call_site) = std::move(name.mapped());
    }
  }
  mapper_.retired().for_each(
      [&](Extent segment, Fence fence) { snapshot.add_free(segment, fence); });
  snapshot.stats.driver_calls = mapper_.driver_calls();
  snapshot.stats.stitches = mapper_.stitches();
}

std::size_t CachingAllocator::allocated_bytes() {
  caches_.for_each([](QueueCache& cache) { cache.report(); });
  return central_.allocated_bytes();
}

std::size_t CachingAllocator::excess_idle_bytes() {
  if (settings_.max_idle == kUnlimited) return 0;
  return less_or_zero(less_or_zero(quota_.reserved(), allocated_bytes()), settings_.max_idle);
}

std::map<std::string, std::size_t> CachingAllocator::bytes_by_tag() {
  std::map<std::string, std::size_t> bytes;
  metadata_.for_each_named([&](const Block& block, const std::string& tag, CallSiteId /*site*/) {
    if (!tag.empty()) bytes[tag] += block.size;
  });
  return bytes;
}

void CachingAllocator::reset_peaks() {
  mapper_.reset_peak();
  caches_.for_each([](QueueCache& cache) { cache.reset_peak(); });
  central_.reset_peak();
}

void CachingAllocator::check_invariants() {
  caches_.for_each([](QueueCache& cache) { cache.check_invariants(); });
  mapper_.check_invariants();
}

}  // namespace streampool::engine
