#pragma once

#include <list>
#include <map>

#include "pool/adaptors/adaptor.hpp"
#include "pool/base/mutex.hpp"

namespace streampool::engine {

/// Gives each block over `max_poolable_size` a segment of its own, which goes back to the driver
/// once the work before its free is done. These may lie too close together for BlockMap.
class UnpooledAdaptor final : public Adaptor {
 public:
  UnpooledAdaptor(Layers layers, const TrimPool& trim_pool)
      : Adaptor(layers), trim_pool_(trim_pool) {}

  Allocation allocate(Layout layout, std::size_t requested, Timeline& queue) override;
  void deallocate(Allocation allocation, Timeline& queue) override;
  void release(Block& block, FenceSet work) override;
  Block* split(Allocation allocation, Address boundary) override {
    return is_unpooled(allocation.block->requested) ? nullptr : below().split(allocation, boundary);
  }
  Block* find(Address address) override;
  std::optional<Extent> find_containing(Address address) override;
  void inspect(HeapSnapshot& snapshot) override;

 private:
  struct Entry {
    Block block;
    /// Its one element is made ahead, so that a free cannot fail.
    std::list<RetiredSegments::Entry> segment{1};
  };

  [[nodiscard]] bool is_unpooled(std::size_t requested) const {
    return requested > core().settings().max_poolable_size;
  }
  std::optional<Extent> obtain(Layout layout, Misses& cost);
  void retire(const Block& block, FenceSet work) noexcept SP_REQUIRES(mutex_);

  const TrimPool& trim_pool_;
  /// Never held across a driver call. It comes before a cache's.
  Mutex mutex_;
  std::map<Address, Entry> blocks_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::engine
