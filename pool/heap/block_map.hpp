#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "pool/base/prefetch.hpp"
#include "pool/base/units.hpp"
#include "pool/heap/block.hpp"

namespace streampool::engine {

/// The process's radix map from addresses to blocks, of every pool. Reading takes no lock.
///
/// It has an entry for each 32 KiB. No two large blocks start in the same one, so a large block
/// needs only the entry of its first byte. A slab fills all of its own.
class BlockMap {
 public:
  /// Makes the entries for these addresses, after which `add` cannot fail.
  static void prepare(Extent extent);

  static void add(Block& block) noexcept {
    set({block.address, 1}, reinterpret_cast<Value>(&block));
  }
  static void add(Slab& slab) noexcept {
    set(slab.extent, reinterpret_cast<Value>(&slab) | kSlabBit);
  }
  static void remove(const Block& block) noexcept { set({block.address, 1}, 0); }
  static void remove(const Slab& slab) noexcept { set(slab.extent, 0); }

  static void prefetch(const Block& block) noexcept { prefetch_to_write(entry_of(block.address)); }

  /// The block that starts at `address`, if one does; otherwise a nearby block or null.
  static Block* find(Address address) noexcept {
    const Entry* const entry = entry_of(address);
    if (entry == nullptr) return nullptr;
    const Value value = entry->load(std::memory_order_acquire);
    if ((value & kSlabBit) == 0) return reinterpret_cast<Block*>(value);
    return reinterpret_cast<Slab*>(value - kSlabBit)->slot_at(address);
  }

  /// The nearest address from `address` down to `floor` at which `find` may give a block, or 0. It
  /// follows no pointer, and takes some microseconds for each GiB.
  static Address nearest_entry(Address address, Address floor) noexcept;

 private:
  static constexpr unsigned kEntryBits = 15;
  static constexpr unsigned kNodeBits = 16;
  static constexpr std::size_t kNodeSize = std::size_t{1} << kNodeBits;
  static constexpr unsigned kLeafShift = kEntryBits + kNodeBits;
  static constexpr unsigned kBranchShift = kLeafShift + kNodeBits;
  static_assert(std::size_t{1} << kEntryBits == kSlabStep);

  /// A Block*, or a Slab* with its low bit set. Each load that a free saves here is a nanosecond.
  using Value = std::uintptr_t;
  static constexpr Value kSlabBit = 1;
  using Entry = std::atomic<Value>;
  using Leaf = std::array<Entry, kNodeSize>;
  using Branch = std::array<std::atomic<Leaf*>, kNodeSize>;

  static Entry* entry_of(Address address) noexcept {
    Branch* branch = &low_branch_;
    if (address >> kBranchShift != 0) [[unlikely]] {
      branch = root_[address >> kBranchShift].load(std::memory_order_acquire);
    }
    if (branch == nullptr) return nullptr;
    Leaf* const leaf =
        (*branch)[(address >> kLeafShift) % kNodeSize].load(std::memory_order_acquire);
    return leaf != nullptr ? &(*leaf)[(address >> kEntryBits) % kNodeSize] : nullptr;
  }

  static void set(Extent extent, Value value) noexcept {
    for (Address address = extent.address; address < extent.end(); address += kSlabStep) {
      entry_of(address)->store(value, std::memory_order_release);
    }
  }

  /// For the lowest 128 TiB, which on most machines is all that there is.
  static Branch low_branch_;
  static std::array<std::atomic<Branch*>, std::size_t{1} << (64 - kBranchShift)> root_;
};

}  // namespace streampool::engine
