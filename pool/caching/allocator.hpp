#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "pool/base/interface.hpp"
#include "pool/base/pool_group.hpp"
#include "pool/caching/heap_snapshot.hpp"

namespace streampool::engine {

/// A live block, and its address as a layer's caller knows it. Empty is out-of-memory.
struct Allocation {
  Address address = 0;
  Block* block = nullptr;
};

/// One layer of a pool: the caching allocator, or an adaptor over it. Every call is thread-safe.
class Allocator : public Interface {
 public:
  /// `requested` is the program's own size, to which layers above may have added.
  virtual Allocation allocate(Layout layout, std::size_t requested, Timeline& queue) = 0;
  /// If it throws, the block is still live.
  virtual void deallocate(Allocation allocation, Timeline& queue) = 0;
  /// Takes back a block that a layer above has held since `CachingAllocator::count_free`.
  virtual void release(Block& block, FenceSet work) = 0;
  /// Makes a live block of its own of all from `boundary` on, which is an end of what
  /// `CachingAllocator::whole_pages_of` gave. Null, with nothing changed, if a layer cannot.
  virtual Block* split(Allocation allocation, Address boundary) = 0;

  /// Null unless a live block starts there.
  virtual Block* find(Address address) = 0;
  /// The live block that holds `address`, with the size that was asked for.
  virtual std::optional<Extent> find_containing(Address address) = 0;
  virtual void set_tag(Allocation allocation, std::string_view tag) = 0;

  virtual void set_limit(std::size_t limit) = 0;
  /// Gives back at least `bytes` of idle memory, or all that there is.
  virtual Trimmed trim(std::size_t bytes) = 0;
  /// For after a synchronize: acts on the frees whose work has finished.
  virtual void catch_up() = 0;
  virtual void inspect(HeapSnapshot& snapshot) = 0;
};

}  // namespace streampool::engine
