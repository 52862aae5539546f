#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "pool/adaptors/external_memory.hpp"
#include "pool/base/ticker.hpp"
#include "pool/caching/block_metadata.hpp"
#include "pool/caching/cache_table.hpp"
#include "pool/caching/central_heap.hpp"
#include "pool/caching/heap_snapshot.hpp"
#include "pool/caching/idle_release.hpp"
#include "pool/caching/reclaimer.hpp"
#include "pool/caching/slow_path.hpp"
#include "pool/heap/block_map.hpp"
#include "pool/heap/region_map.hpp"
#include "pool/order/timeline_table.hpp"
#include "pool/policy/request.hpp"

namespace streampool::engine {

class Debugger;
class GraphTable;

/// The engine's front: an allocation goes to the queue's cache, then to CentralHeap, then to
/// SlowPath. Every call is thread-safe. A `queue` is promised or pinned for the length of the call.
/// Destroying it does not wait: memory that it has not given back is left to the driver.
class Pool : public Owner {
 public:
  /// Is told the size asked for, and says whether to try again.
  using OutOfMemoryHandler = std::function<bool(std::size_t)>;

  Pool(const PoolContext& context, const Settings& settings);
  ~Pool() override;

  /// `size` is from 1 to kMaxRequest, and `alignment` a power of two up to kMaxAlignment.
  /// 0 is out-of-memory.
  Address allocate(std::size_t size, std::size_t alignment, Timeline& queue) {
    if (!is_plain_) [[unlikely]] {
      return allocate_with_extras(size, alignment, queue);
    }
    return allocate_pooled(size, alignment, cache_of(queue), size);
  }
  void deallocate(Address address, Timeline& queue) {
    if (!is_plain_) [[unlikely]] {
      return deallocate_with_extras(address, queue);
    }
    Block* const block = BlockMap::find(address);
    if (!is_live_at(block, address) || block->has_metadata) [[unlikely]] {
      return deallocate_unusual(address, queue);
    }
    deallocate_pooled(*block, queue);
  }

  /// Whether it does without all that pool_extras.cpp adds.
  [[nodiscard]] bool is_plain() const { return is_plain_; }
  // The commonest cases of the two calls above, for a plain pool and a queue that is not eager, in
  // code that needs no stack. They take any size or address, and throw nothing: 0 or false leaves
  // the case to those calls.
  static Address try_allocate_warm(std::size_t size, std::size_t alignment, QueueCache& cache);
  bool try_deallocate_warm(Address address, QueueCache& cache);

  /// That of the timeline with this slot. Null until the pool has met it.
  [[nodiscard]] QueueCache* find_cache(std::size_t slot) const { return caches_.find(slot); }

  /// With no queue. The block's other users are still waited for, and so is the queue that
  /// allocated it, as far as `Timeline::cover_from_outside` goes.
  void deallocate_on_host(Address address);
  void record_use(Address address, Timeline& queue);
  void set_tag(Address address, std::string_view tag);
  // These two are not for a graph's block.
  void add_user(Address address, Timeline& queue);
  /// The block's memory is also to await `work`.
  void add_work(Address address, const FenceSet& work);
  /// Expires when the block is freed.
  std::weak_ptr<const void> lifetime_of(Address address);

  /// The live block that holds `address`, with the size that was asked for.
  std::optional<Extent> find_block(Address address);

  void set_out_of_memory_handler(OutOfMemoryHandler handler);

  /// For after a synchronize: checks and poisons the freed blocks whose work has finished.
  void catch_up_with_frees();
  /// For when the program drops the pool. With the debug knob it reports damage and leaks.
  void report_on_drop();
  /// For a block that the library itself will give back, as it does a graph's memory.
  void excuse_from_leaks(Address address);

  /// For calls on capturing queues. The pool's own calls serve graphs' blocks on other queues.
  GraphTable& graphs() { return *graphs_; }
  SlowPath& supply() { return supply_; }
  IdleRelease& idle_release() { return idle_release_; }
  /// In time linear in the free blocks. Exact while no other thread uses the pool.
  Stats stats();
  /// It holds up every other call, for a time linear in all blocks.
  HeapSnapshot snapshot();
  std::size_t allocated_bytes();
  std::map<std::string, std::size_t> bytes_by_tag();
  /// What is free beyond `max_idle`.
  std::size_t excess_idle_bytes();
  void reset_peaks();
  /// Null unless the pool is over the program's own memory.
  [[nodiscard]] const ExternalMemory* loan() const { return loan_ ? &*loan_ : nullptr; }
  [[nodiscard]] const Settings& settings() const { return settings_; }

 private:
  /// What an allocation knows of its earlier tries.
  struct Retries {
    int failures = 0;
    /// The family's count before the latest try.
    std::uint64_t dropped_graphs = 0;
  };

  QueueCache& cache_of(Timeline& queue) {
    QueueCache* const cache = caches_.find(queue);
    return cache != nullptr ? *cache : add_queue(queue);
  }

  bool is_live_at(const Block* block, Address address) const {
    return block != nullptr && block->address == address && block->is_live && block->owner == this;
  }

  static Address hand_out(Block& block, std::size_t requested, QueueCache& cache) noexcept {
    block.is_live = true;
    block.requested = requested;
    cache.count_allocation(block);
    return block.address;
  }

  static Address take_cached(const Request& request, std::size_t requested, QueueCache& cache);
  Address allocate_pooled(std::size_t size, std::size_t alignment, QueueCache& cache,
                          std::size_t requested);
  void deallocate_pooled(Block& block, Timeline& queue);
  void deallocate_unusual(Address address, Timeline& queue);

  // For pools that are not plain.
  Address allocate_with_extras(std::size_t size, std::size_t alignment, Timeline& queue);
  void deallocate_with_extras(Address address, Timeline& queue);
  Block* allocate_any(std::size_t size, std::size_t alignment, Timeline& queue);
  Block* allocate_unpooled(std::size_t size, std::size_t alignment, Timeline& queue,
                           std::size_t requested);
  Address prepare_contents(Block& block, std::size_t alignment, Timeline& queue);
  void deallocate_watched(Address address, Block& block, Timeline& queue);
  void deallocate_unpooled(Block& block, Timeline& queue);
  void deallocate_any(Block& block, Timeline& queue);
  void tell_of_free(Address address, const Block& block, Timeline& queue);
  void limit_what_is_kept(std::size_t freed_bytes, Timeline& queue);
  [[nodiscard]] bool is_unpooled(std::size_t requested) const {
    return requested > settings_.max_poolable_size;
  }
  Block& any_block(Address address);
  std::optional<Extent> find_own_block(Address address);
  std::optional<Extent> find_with_guards(Address address);
  [[nodiscard]] Address to_program(Address address) const {
    return loan_ ? loan_->from_shadow(address) : address;
  }
  void set_fence(Block& block, Fence fence);

  // For the debug knob.
  std::unique_ptr<Debugger> make_debugger(const PoolContext& context);
  void quarantine(Address address, Block& block, Timeline& queue);
  void release_held(Block& block, const FenceSet& work);
  std::unique_lock<Debugger> lock_debugger();

  void count(QueueCache& cache, Stats& stats);
  void count_the_rest(Stats& stats);

  [[gnu::cold]] QueueCache& add_queue(Timeline& queue);
  void prepare_for_fences_of(Timeline& queue);

  // These four are called with the cache locked, and unlock it.
  Address allocate_uncached(std::size_t size, std::size_t alignment, QueueCache& cache,
                            std::size_t requested);
  void deallocate_lazily(Block& block, Timeline& queue, QueueCache& cache);
  void take_back(Block& block, Fence fence, QueueCache& cache);
  void spill(const Block& surplus, Timeline& queue, QueueCache& cache);

  Block* take_quickly(const Request& request, Timeline& queue, std::unique_lock<QueueCache>& lock,
                      std::unique_lock<CentralHeap>& central_lock);
  FenceSet close_users(const Block& block, Timeline& queue);
  bool is_last_user(const Block& block, Timeline& queue);
  /// A framework's block may also be in use by any queue that was never declared.
  bool follows_all_work(const Block& block, Timeline& queue) {
    return !queue.is_framework() && is_last_user(block, queue);
  }
  bool make_room(std::size_t size, Retries& retries);
  bool await_dropped_graph(std::uint64_t& dropped_graphs);
  bool ask_program_for_memory(std::size_t size);
  void deallocate_shared(Block& block, Timeline& queue, QueueCache& cache);
  void deallocate_alone(Block& block, Timeline& queue, QueueCache& cache);
  void deallocate_with_event(Block& block, Timeline& queue, QueueCache& cache);
  [[noreturn]] void reject_pointer(Address address);

  // Warm calls read these, so they stay off the cache lines that CentralHeap writes.
  CacheTable caches_;
  const bool is_plain_;
  const Settings settings_;
  Device& device_;
  Observer* const observer_;
  /// Null unless AddressSanitizer sees the pool's memory.
  AsanView* const asan_;
  std::optional<ExternalMemory> loan_;
  /// Null without the debug knob. It outlives the supply, through which other pools reach it.
  const std::unique_ptr<Debugger> debugger_;
  alignas(128) CentralHeap central_;
  Reclaimer reclaimer_{central_, caches_};
  alignas(128) SlowPath supply_;
  BlockMetadata notes_;
  const std::unique_ptr<GraphTable> graphs_;
  std::atomic<std::size_t> freed_since_trim_{0};

  std::mutex handler_mutex_;
  std::shared_ptr<const OutOfMemoryHandler> handler_;

  IdleRelease idle_release_{central_, reclaimer_, supply_};
  std::optional<Ticker> ticker_;
};

inline Address Pool::try_allocate_warm(std::size_t size, std::size_t alignment, QueueCache& cache) {
  if (!cache.try_lock_biased()) [[unlikely]] {
    return 0;
  }
  const Address address = take_cached(Request(size, alignment), size, cache);
  cache.unlock();
  return address;
}

inline bool Pool::try_deallocate_warm(Address address, QueueCache& cache) {
  Block* const block = BlockMap::find(address);
  if (!is_live_at(block, address) || block->has_metadata ||
      block->fence.timeline != &cache.queue() || !cache.try_lock_biased()) [[unlikely]] {
    return false;
  }
  deallocate_lazily(*block, cache.queue(), cache);
  return true;
}

inline Address Pool::take_cached(const Request& request, std::size_t requested, QueueCache& cache) {
  Block* const block =
      request.is_small() ? cache.pop_small(request.bucket()) : cache.pop_large(request.layout());
  if (block == nullptr) [[unlikely]] {
    return 0;
  }
  cache.count_hit(*block);
  return hand_out(*block, requested, cache);
}

inline Address Pool::allocate_pooled(std::size_t size, std::size_t alignment, QueueCache& cache,
                                     std::size_t requested) {
  cache.lock();
  const Address address = take_cached(Request(size, alignment), requested, cache);
  if (address == 0) return allocate_uncached(size, alignment, cache, requested);
  cache.unlock();
  return address;
}

inline void Pool::deallocate_pooled(Block& block, Timeline& queue) {
  QueueCache& cache = cache_of(queue);
  if (block.has_metadata || !block.fence.precedes(queue)) [[unlikely]] {
    return deallocate_shared(block, queue, cache);
  }
  deallocate_alone(block, queue, cache);
}

inline void Pool::deallocate_alone(Block& block, Timeline& queue, QueueCache& cache) {
  if (queue.has_event_per_free()) [[unlikely]] {
    return deallocate_with_event(block, queue, cache);
  }
  cache.lock();
  deallocate_lazily(block, queue, cache);
}

// With no event, unless enough has been freed since the last.
inline void Pool::deallocate_lazily(Block& block, Timeline& queue, QueueCache& cache) {
  if (!block.is_small() && cache.is_event_due(block.size, supply_.event_allowance())) [[unlikely]] {
    cache.unlock();
    return deallocate_with_event(block, queue, cache);
  }
  take_back(block, queue.now(), cache);
}

inline void Pool::take_back(Block& block, Fence fence, QueueCache& cache) {
  block.fence = fence;
  block.is_live = false;
  cache.count_free(block);
  const Block* const surplus =
      block.is_small() ? cache.push_small(&block) : cache.push_large(&block);
  if (surplus != nullptr) [[unlikely]] {
    return spill(*surplus, *fence.timeline, cache);
  }
  cache.unlock();
}

}  // namespace streampool::engine
