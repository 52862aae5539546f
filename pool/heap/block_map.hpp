#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "pool/base/prefetch.hpp"
#include "pool/base/record_pool.hpp"
#include "pool/base/units.hpp"
#include "pool/heap/block.hpp"

namespace streampool::engine {

/// The process's radix map from addresses to blocks, of every pool. Reading takes no lock.
///
/// It has an entry for each 32 KiB. No two large blocks start in the same one, so a large block
/// needs only the entry of its first byte. A slab fills all of its own. Loose blocks share a table.
class BlockMap {
 public:
  /// The loose blocks that start in one entry's addresses.
  struct Table {
    std::array<std::atomic<Block*>, kSlabStep / kMinAlignment> blocks{};
    std::size_t count = 0;
    Table* next = nullptr;
  };
  using Tables = RecordPool<Table>;

  /// Makes the entries for these addresses, after which `add` cannot fail.
  static void prepare(Extent extent);

  static void add(Block& block) noexcept { set(block.address, reinterpret_cast<Value>(&block)); }
  static void add(Slab& slab) noexcept {
    set(slab.extent, reinterpret_cast<Value>(&slab) | kSlabBit);
  }
  static void remove(const Block& block) noexcept { set(block.address, 0); }
  static void remove(const Slab& slab) noexcept { set(slab.extent, 0); }

  /// No large block starts in the same entry. Takes at most one table.
  static void add_loose(Block& block, Tables& tables) noexcept;
  static void remove_loose(const Block& block, Tables& tables) noexcept;
  /// Puts the slots that are out in the slab's place, as loose blocks. Other threads find them all
  /// along. Takes at most one table for each entry.
  static void dissolve(Slab& slab, Tables& tables) noexcept;

  static void prefetch(const Block& block) noexcept { prefetch_to_write(entry_of(block.address)); }

  /// The block that starts at `address`, if one does; otherwise a nearby block or null.
  static Block* find(Address address) noexcept {
    const Entry* const entry = entry_of(address);
    if (entry == nullptr) return nullptr;
    const Value value = entry->load(std::memory_order_acquire);
    if ((value & kSlabBit) != 0) return reinterpret_cast<Slab*>(value - kSlabBit)->slot_at(address);
    if ((value & kTableBit) == 0) [[likely]] {
      return reinterpret_cast<Block*>(value);
    }
    const auto& blocks = table_in(value)->blocks;
    for (std::size_t index = index_in_table(address);; --index) {
      Block* const block = blocks[index].load(std::memory_order_acquire);
      if (block != nullptr || index == 0) return block;
    }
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

  /// A Block*, or a Slab* or Table* with its bit set. Each load that a free saves is a nanosecond.
  using Value = std::uintptr_t;
  static constexpr Value kSlabBit = 1;
  static constexpr Value kTableBit = 2;
  using Entry = std::atomic<Value>;
  using Leaf = std::array<Entry, kNodeSize>;
  using Branch = std::array<std::atomic<Leaf*>, kNodeSize>;

  static Table* table_in(Value value) { return reinterpret_cast<Table*>(value - kTableBit); }
  static Value value_of(Table* table) {
    return table != nullptr ? reinterpret_cast<Value>(table) | kTableBit : 0;
  }
  static std::size_t index_in_table(Address address) { return address % kSlabStep / kMinAlignment; }
  static Table* insert(Block& block, Table* table, Tables& tables) noexcept;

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

  static void set(Address address, Value value) noexcept {
    entry_of(address)->store(value, std::memory_order_release);
  }
  static void set(Extent extent, Value value) noexcept {
    for (Address address = extent.address; address < extent.end(); address += kSlabStep)
      set(address, value);
  }

  /// For the lowest 128 TiB, which on most machines is all that there is.
  static Branch low_branch_;
  static std::array<std::atomic<Branch*>, std::size_t{1} << (64 - kBranchShift)> root_;
};

}  // namespace streampool::engine
