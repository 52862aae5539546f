#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "pool/base/mutex.hpp"
#include "pool/base/ticker.hpp"
#include "pool/caching/idle_release.hpp"
#include "pool/heap/block_map.hpp"
#include "pool/stack/allocator_stack.hpp"

namespace streampool::engine {

class GraphHeap;
class GraphTable;
class Pauser;

/// The engine's front. It sends each call to the graphs' memory or to the allocator stack beneath,
/// and tries what is left when those run out of memory. Every call is thread-safe. A `queue` is
/// promised or pinned for the length of the call.
class Pool : public Owner {
 public:
  /// Is told the size asked for, and says whether to try again.
  using OutOfMemoryHandler = std::function<bool(std::size_t)>;

  /// `observer` is null, or outlives the pool.
  Pool(const PoolContext& context, const Settings& settings, Observer* observer = nullptr);
  ~Pool() override;

  /// `size` is from 1 to kMaxRequest, and `alignment` a power of two up to kMaxAlignment.
  /// 0 is out-of-memory.
  Address allocate(std::size_t size, std::size_t alignment, Timeline& queue) {
    const Retries retries = first_try();
    const Address address = stack_.allocate(size, alignment, queue);
    return address != 0 ? address : retry(size, alignment, queue, retries);
  }
  /// The same for a plain pool, whose `cache` has just been found to hold no such block.
  Address allocate_uncached(std::size_t size, std::size_t alignment, QueueCache& cache) {
    const Retries retries = first_try();
    const Address address = core().allocate_uncached({size, alignment}, size, cache);
    return address != 0 ? address : retry(size, alignment, cache.queue(), retries);
  }
  void deallocate(Address address, Timeline& queue) {
    Block* const block = stack_.is_plain() ? BlockMap::find(address) : nullptr;
    // A block that holds a graph's memory, or that a graph keeps, has metadata.
    if (!is_live_at(block, address, *this) || block->has_metadata) [[unlikely]] {
      return deallocate_any(address, queue);
    }
    core().deallocate(*block, queue);
  }
  /// As `AllocatorStack::deallocate_on_host`.
  void deallocate_on_host(Address address);
  void record_use(Address address, Timeline& queue);

  // The same in graphs' memory. With a null `heap`, a capture allocates from its own.
  Address allocate(std::size_t size, std::size_t alignment, Timeline& queue,
                   const std::shared_ptr<GraphHeap>& heap);
  Address allocate(std::size_t size, std::size_t alignment, CapturingQueue queue,
                   const std::shared_ptr<GraphHeap>& heap = nullptr);
  void deallocate(Address address, CapturingQueue queue);
  void record_use(Address address, CapturingQueue queue);

  /// The commonest free, for a plain pool, as `QueueCache::try_deallocate_biased`. It takes any
  /// address.
  bool try_deallocate_biased(Address address, QueueCache& cache) {
    Block* const block = BlockMap::find(address);
    if (!is_live_at(block, address, *this) || block->has_metadata ||
        block->fence.timeline != &cache.queue()) [[unlikely]] {
      return false;
    }
    return cache.try_deallocate_biased(*block);
  }

  void set_tag(Address address, std::string_view tag);
  CallSiteId call_site_of(Address address);
  /// Expires when the block is freed.
  std::weak_ptr<const void> lifetime_of(Address address);
  /// The live block that holds `address`, with the size that was asked for.
  std::optional<Extent> find_block(Address address);

  /// Gives back at least `bytes` of idle memory, or all that there is.
  Trimmed trim(std::size_t bytes);
  /// Until no more than `bytes` are reserved, or nothing is idle.
  Trimmed trim_to(std::size_t bytes) {
    return trim(bytes == 0 ? kUnlimited : less_or_zero(core().quota().reserved(), bytes));
  }
  /// What is reserved above a lower limit goes back as far as it is idle.
  void set_limit(std::size_t limit);
  void set_out_of_memory_handler(OutOfMemoryHandler handler);

  /// Moves blocks from host pages to the device, as far as it has room, and gives how many bytes of
  /// pages that was. `await_work` is as for a pause.
  std::size_t bring_home(const std::function<void()>& await_work);
  /// The host pages that it holds.
  std::size_t overflow_bytes();

  /// In time linear in the free blocks. Exact while no other thread uses the pool.
  Stats stats() { return inspect(/*has_items=*/false).stats; }
  void reset_peaks();
  /// It holds up every other call, for a time linear in all blocks.
  HeapSnapshot snapshot() { return inspect(/*has_items=*/true); }

  GraphTable& graphs() { return *graphs_; }
  Pauser& pauser() { return *pauser_; }
  AllocatorStack& stack() { return stack_; }
  CachingAllocator& core() { return stack_.core(); }
  IdleRelease& idle_release() { return idle_release_; }

 private:
  /// What an allocation knows of its earlier tries.
  struct Retries {
    /// The family's count before the latest one.
    std::uint64_t dropped_graphs = 0;
    int failures = 0;
  };

  [[nodiscard]] Retries first_try() const { return {device_.family().dropped_graph_count()}; }
  bool recover_from_oom(std::size_t size, Retries& retries);
  [[gnu::cold]] Address retry(std::size_t size, std::size_t alignment, Timeline& queue,
                              Retries retries);
  template <typename Queue>
  Address allocate_in_graph(std::size_t size, std::size_t alignment, Queue& queue,
                            Timeline& timeline, const std::shared_ptr<GraphHeap>& heap);
  bool await_dropped_graph(std::uint64_t& dropped_graphs);
  bool ask_program_for_memory(std::size_t size);
  void deallocate_any(Address address, Timeline& queue);
  HeapSnapshot inspect(bool has_items);

  Device& device_;
  const TrimPool trim_ = [this](std::size_t bytes) { return trim(bytes); };
  AllocatorStack stack_;
  const std::unique_ptr<GraphTable> graphs_;
  const std::unique_ptr<Pauser> pauser_;

  Mutex handler_mutex_;
  std::shared_ptr<const OutOfMemoryHandler> handler_ SP_GUARDED_BY(handler_mutex_);
  IdleRelease idle_release_{core(), trim_};

  // Last, so that other threads call in only while all the rest exists.
  PoolGroup::Membership on_device_;
  std::optional<PoolGroup::Membership> in_budget_;
  std::optional<Ticker> ticker_;
};

}  // namespace streampool::engine
