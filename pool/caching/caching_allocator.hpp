#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>

#include "pool/caching/allocator.hpp"
#include "pool/caching/block_metadata.hpp"
#include "pool/caching/slow_path.hpp"

namespace streampool::engine {

/// The lowest layer of every pool. An allocation goes to the queue's cache, then to the central
/// heap, and then down the slow path. Destroying it does not wait: memory that it has not given
/// back is left to the driver.
class CachingAllocator final : public Allocator {
 public:
  CachingAllocator(const PoolContext& context, const Settings& settings, Owner& owner,
                   const TrimPool& trim_pool);
  ~CachingAllocator() override;

  // What a pool with no adaptor calls in place of the interface.
  Address allocate(std::size_t size, std::size_t alignment, std::size_t requested,
                   Timeline& queue) {
    QueueCache* const found = caches_.find(queue);
    QueueCache& cache = found != nullptr ? *found : add_queue_to_allocate(queue);
    const Address address = cache.allocate(Request(size, alignment), requested);
    return address != 0 ? address : allocate_uncached({size, alignment}, requested, cache);
  }
  /// The rest of that, for a request that `cache` has no block for.
  Address allocate_uncached(const Request& request, std::size_t requested, QueueCache& cache);
  void deallocate(Block& block, Timeline& queue) {
    if (block.has_metadata || !block.fence.precedes(queue)) [[unlikely]] {
      return deallocate_with_other_users(block, queue);
    }
    cache_of(queue).deallocate(block);
  }
  /// That of the timeline with this slot. Null until the pool has met it, or meets it again.
  [[nodiscard]] QueueCache* find_cache(std::size_t slot) const { return caches_.find(slot); }

  Allocation allocate(Layout layout, std::size_t requested, Timeline& queue) override;
  void deallocate(Allocation allocation, Timeline& queue) override {
    deallocate(*allocation.block, queue);
  }
  void release(Block& block, FenceSet work) override { central_.put(&block, std::move(work)); }
  Block* split(Allocation allocation, Address boundary) override;
  Block* find(Address address) override;
  std::optional<Extent> find_containing(Address address) override {
    return central_.find_containing(address);
  }
  void set_tag(Allocation allocation, std::string_view tag) override {
    metadata_.set_tag(*allocation.block, tag);
  }
  void set_limit(std::size_t limit) override { mapper_.set_limit(limit); }
  Trimmed trim(std::size_t bytes) override;
  void catch_up() override {}
  void inspect(HeapSnapshot& snapshot) override;

  // For layers above, on any live block of the pool.
  void add_user(Block& block, Timeline& queue);
  void add_work(Block& block, const FenceSet& work);
  void set_fence(Block& block, Fence fence) { central_.set_fence(block, fence); }
  /// The most of `part` that `split` can cut out of the block, or nothing.
  Extent whole_pages_of(const Block& block, Extent part);
  /// The first half of a free: the block stops being live, and is the caller's to hold.
  void count_free(Block& block, QueueCache& cache) noexcept {
    metadata_.forget(block);
    cache.count_free(block);
  }

  /// While it is paused, allocations throw. Warm calls then find no cache, so they need no test.
  void set_paused(bool is_paused) {
    mapper_.set_paused(is_paused);
    caches_.set_closed(is_paused);
  }
  /// False if the memory cannot be had.
  bool take_initial_size();
  /// Empties every cache, and polls the queues.
  void reclaim_all() { reclaimer_.reclaim(CentralHeap::Drain::kAllBlocks, nullptr); }
  /// Whether a trim may wait for the device.
  bool blocks_to_trim();
  /// Whether it would, as far as the device's promised queues tell. Meanwhile the driver holds up
  /// other threads too, so a trim that nobody asked for is better put off.
  bool would_block_to_trim() {
    return blocks_to_trim() && !device_.timelines().are_promised_queues_idle();
  }

  std::size_t allocated_bytes();
  /// What is free beyond `max_idle`.
  std::size_t excess_idle_bytes();
  std::map<std::string, std::size_t> bytes_by_tag();
  void reset_peaks();
  /// Throws std::logic_error if the bookkeeping is damaged. In time linear in the blocks.
  void check_invariants();

  QueueCache& cache_of(Timeline& queue) {
    QueueCache* const cache = caches_.find(queue);
    return cache != nullptr ? *cache : add_queue(queue);
  }
  [[nodiscard]] Device& device() const { return device_; }
  [[nodiscard]] Owner& owner() const { return owner_; }
  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] const Quota& quota() const { return quota_; }
  LoadMonitor& monitor() { return monitor_; }
  CentralHeap& central() { return central_; }
  PageMapper& mapper() { return mapper_; }
  BlockMetadata& metadata() { return metadata_; }

 private:
  [[gnu::cold]] QueueCache& add_queue(Timeline& queue);
  [[gnu::cold]] QueueCache& add_queue_to_allocate(Timeline& queue);
  void expect_fences_of(Timeline& timeline);
  Address allocate_after_miss(const Request& request, std::size_t requested, QueueCache& cache);
  void deallocate_with_other_users(Block& block, Timeline& queue);

  // Warm calls read the first, so it stays off the cache lines that misses write.
  CacheTable caches_;
  const Settings settings_;
  Device& device_;
  Owner& owner_;
  Quota quota_;
  LoadMonitor monitor_{quota_, caches_, device_.timelines()};

  alignas(128) CentralHeap central_;
  alignas(128) Reclaimer reclaimer_{central_, caches_};
  alignas(128) PageMapper mapper_;
  SlowPath slow_path_;
  BlockMetadata metadata_;
};

}  // namespace streampool::engine
