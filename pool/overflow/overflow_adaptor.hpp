#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "pool/adaptors/adaptor.hpp"
#include "pool/base/mutex.hpp"
#include "pool/overflow/overflow_heap.hpp"

namespace streampool::engine {

struct OverflowStats {
  std::size_t allocated_bytes = 0;
  std::size_t reserved_bytes = 0;
  std::size_t peak_reserved_bytes = 0;
  std::uint64_t allocations = 0;
};

/// Serves from host pages the requests for which the device has no room. Their blocks count among
/// the pool's, but are marked so that they never enter its caches: each request tries the device
/// first, and the pool keeps its warm path.
///
/// A heap that is to move to the device is closed, and the next request opens another. So no heap
/// that takes blocks has idle memory that the device lacks.
class OverflowAdaptor final : public Adaptor {
 public:
  using Adaptor::Adaptor;

  /// Sends here the one allocation that `allocate` makes, through any layers above.
  static Allocation divert(const std::function<Allocation()>& allocate);

  Allocation allocate(Layout layout, std::size_t requested, Timeline& queue) override;
  void deallocate(Allocation allocation, Timeline& queue) override;
  void release(Block& block, FenceSet work) override;
  Block* split(Allocation allocation, Address boundary) override {
    return heap_of(*allocation.block) != nullptr ? nullptr : below().split(allocation, boundary);
  }
  std::optional<Extent> find_containing(Address address) override;
  /// Idle host pages are slow to make again, so only a trim of the whole pool takes them.
  Trimmed trim(std::size_t bytes) override;
  void inspect(HeapSnapshot& snapshot) override;

  /// Gives back free pages that were brought home, and waits up to `max_wait` for one whose work
  /// is pending. False if there was none.
  bool await_device_pages();
  [[nodiscard]] bool is_in_use() const { return block_count_ != 0; }
  /// Whether the address is one of this layer's, which has or may get a host page.
  bool holds(Address address) { return heap_at(address) != nullptr; }
  /// Of host pages.
  std::size_t reserved_bytes();
  /// Of the pages that were brought home.
  std::size_t device_bytes();
  OverflowStats stats();
  void reset_peak();
  void check_invariants();
  /// Later requests open another heap.
  void close();

  // For these, the caller excludes one another and all work on the blocks.

  /// Moves to the device what fits of the closed heaps after `make_room`, which gets the bytes to
  /// be moved. Gives how much has moved. Blocks that a graph may have captured stay: CUDA has the
  /// processor run a copy between host pages, and would crash if they were the device's by then.
  std::size_t bring_home(const std::function<void(std::size_t)>& make_room);
  /// For a pause. Gives how much is left on the device for lack of host memory.
  std::size_t leave_device();
  /// Brings home again what `leave_device` has moved, as far as it fits.
  void return_to_device();
  void zero_blocks();
  /// What a failure has left of the calls above.
  bool has_unfinished_work();
  void finish_work();

 private:
  using HeapPtr = std::shared_ptr<OverflowHeap>;
  struct Entry {
    HeapPtr heap;
    /// The family's, at the allocation.
    std::uint64_t capture_epoch = 0;
  };
  struct Run {
    HeapPtr heap;
    Extent pages;
  };
  enum class Blocks : std::uint8_t { kAll, kSeenByCaptures };

  Allocation take(Layout layout, std::size_t requested, Timeline& queue);
  /// Gives back the idle pages of the closed heaps.
  Trimmed trim_closed();
  HeapPtr open_heap() SP_EXCLUDES(mutex_);
  /// Null for any other block.
  HeapPtr heap_of(Block& block) SP_EXCLUDES(mutex_);
  HeapPtr heap_at(Address address) SP_EXCLUDES(mutex_);
  std::vector<HeapPtr> heaps(bool with_open_one) SP_EXCLUDES(mutex_);
  /// By address.
  std::vector<Extent> blocks_of(const OverflowHeap& heap, Blocks which) SP_EXCLUDES(mutex_);
  /// Of the closed heaps, whose unfinished work it ends.
  std::vector<Run> runs_on(OverflowHeap::Side side);
  void forget(Block& block) SP_REQUIRES(mutex_);
  [[nodiscard]] std::size_t host_bytes() const SP_REQUIRES(mutex_);
  void log_first_use(std::size_t size) const;

  /// Never held across a driver call. It comes before a cache's.
  Mutex mutex_;
  HeapPtr open_ SP_GUARDED_BY(mutex_);
  std::vector<HeapPtr> closed_ SP_GUARDED_BY(mutex_);
  /// Live ones, and those that a layer above holds.
  std::map<Block*, Entry> blocks_ SP_GUARDED_BY(mutex_);
  std::atomic<std::size_t> block_count_{0};
  std::size_t peak_bytes_ SP_GUARDED_BY(mutex_) = 0;
  std::uint64_t allocations_ SP_GUARDED_BY(mutex_) = 0;
  /// Of the heaps that have gone.
  std::uint64_t driver_calls_ SP_GUARDED_BY(mutex_) = 0;
  /// What a pause has moved to the host.
  std::vector<Extent> paused_runs_;
};

}  // namespace streampool::engine
