#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "pool/base/mutex.hpp"
#include "pool/graph/heap.hpp"
#include "pool/stack/allocator_stack.hpp"

namespace streampool::engine {

/// What one pool keeps for graphs: their heaps, and blocks from elsewhere that they use. A graph
/// holds all the memory that its capture was told of, and the pool too, until the driver says that
/// it has gone. Every call is thread-safe.
class GraphTable {
 public:
  /// Of any new chunk.
  enum class Source : std::uint8_t { kDevice, kOverflow };

  using HeapPtr = std::shared_ptr<GraphHeap>;

  explicit GraphTable(AllocatorStack& stack)
      : stack_(stack), core_(stack.core()), device_(core_.device()) {}

  /// Memory for graphs to share. The caller holds it until `let_go`.
  static HeapPtr open();
  void let_go(const HeapPtr& heap);
  /// Until `withdraw`, the capture that `origin` takes part in allocates from `heap`.
  void announce(const HeapPtr& heap, CapturingQueue origin);
  void withdraw(const HeapPtr& heap, QueueHandle origin);

  // These two are as AllocatorStack::allocate, from which they take their chunks.
  Address allocate(const HeapPtr& heap, std::size_t size, std::size_t alignment, Timeline& queue,
                   Source source);
  /// With a null `heap`, from the capture's own. The caller has noted the capturing call.
  Address allocate(HeapPtr heap, std::size_t size, std::size_t alignment, CapturingQueue queue,
                   Source source);
  // These two take any block of the pool.
  void deallocate(Address address, CapturingQueue queue);
  void record_use(Address address, CapturingQueue queue);

  // These three do nothing, and give false or null, if the block is for the pool to see to.
  bool deallocate(Address address, Timeline& queue) {
    return is_in_use_ && deallocate_locking(address, queue);
  }
  bool record_use(Address address, Timeline& queue);
  std::shared_ptr<const void> lifetime_of(Address address);

  /// For a block that is freed after each launch. False unless a heap has the address.
  bool deallocate_again(Address address, Timeline& queue);

  /// Tries again, if a fault has kept memory from going back to the pool. True if it now has.
  bool retry() noexcept;

  /// Whether the address is in a heap, live or not.
  bool holds(Address address);
  std::optional<Extent> find_block(Address address);

  // These two are for a block of a heap.
  void set_call_site(Address address, CallSiteId site) noexcept;
  CallSiteId call_site_of(Address address);

  /// What the stack counts as allocated, but no free can bring back.
  struct Held {
    /// In the chunks of heaps that a graph or a handle holds, and in blocks that graphs keep.
    std::size_t bytes = 0;
    /// The part of that which the program has not freed.
    std::size_t live_bytes = 0;
  };
  Held held();
  /// Visits every heap's live blocks, under the lock.
  void for_each_block(const std::function<void(Extent, CallSiteId)>& visit);

  std::vector<Extent> live_blocks(const GraphHeap& heap);
  void restore(const HeapPtr& heap, std::vector<Extent> blocks);
  std::vector<Extent> chunks(const GraphHeap& heap);

 private:
  struct Graph {
    /// Null until it has allocated with no heap named.
    HeapPtr own;
    std::set<HeapPtr> heaps;
    std::set<Address> kept_blocks;
    std::map<QueueHandle, Lineage> lineages;
  };
  struct Chunk {
    Extent extent;
    HeapPtr heap;
  };
  struct KeptBlock {
    std::size_t graph_count = 0;
    bool is_freed = false;
  };
  struct Announcement {
    HeapPtr heap;
    QueueHandle origin{};
    Timeline* timeline = nullptr;
  };
  /// A call's place in a valid capture.
  struct Place {
    Graph& graph;
    Position position;
    Timeline& queue;
  };

  bool deallocate_locking(Address address, Timeline& queue);
  [[nodiscard]] bool has_room() const {
    return policy::may_side_zones_grow(core_.quota().headroom());
  }
  void abandon(GraphHeap& heap, Address address);
  void give_back_chunks() noexcept;
  Timeline& chunk_source(const GraphHeap& heap, Timeline& queue, std::size_t size);
  Address grow(const HeapPtr& heap, std::size_t size, std::size_t alignment, Timeline& queue,
               Source memory, const std::function<Address(bool has_room)>& allocate);
  void drop(CaptureId capture) noexcept;
  template <typename Leaving>
  void give_back(Leaving GraphTable::*member) noexcept;

  std::optional<Place> find_place(CapturingQueue queue) SP_REQUIRES(mutex_);
  Place require_place(CapturingQueue queue) SP_REQUIRES(mutex_);
  HeapPtr heap_of(Address address) const SP_REQUIRES(mutex_);
  HeapPtr announced_heap(CaptureId capture) SP_REQUIRES(mutex_);
  static void hold(const Place& place, const HeapPtr& heap);
  HeapPtr heap_within(const Place& place, Address address) SP_REQUIRES(mutex_);
  bool defer_free(Address address, const std::function<Fence()>& cover) SP_REQUIRES(mutex_);
  void add_work(Address address, Fence fence) SP_REQUIRES(mutex_);
  void shed_chunks(GraphHeap& heap, Extent within) noexcept SP_REQUIRES(mutex_);
  void split_chunk(GraphHeap& heap, Address boundary) SP_REQUIRES(mutex_);
  FenceSet work_on(const Chunk& chunk);
  static FenceSet work_on(const KeptBlock& /*block*/) { return {}; }

  AllocatorStack& stack_;
  CachingAllocator& core_;
  Device& device_;
  /// Whether there is a chunk or a kept block.
  std::atomic<bool> is_in_use_{false};

  Mutex mutex_;
  std::map<CaptureId, Graph> graphs_ SP_GUARDED_BY(mutex_);
  std::map<Address, Chunk> chunks_ SP_GUARDED_BY(mutex_);
  std::map<Address, KeptBlock> kept_ SP_GUARDED_BY(mutex_);
  std::vector<Announcement> announcements_ SP_GUARDED_BY(mutex_);
  // For the pool to take back once the lock has gone. Moving an entry here cannot fail.
  std::map<Address, Chunk> leaving_chunks_ SP_GUARDED_BY(mutex_);
  std::map<Address, KeptBlock> leaving_blocks_ SP_GUARDED_BY(mutex_);
  std::atomic<bool> has_failed_to_give_back_{false};
};

}  // namespace streampool::engine
