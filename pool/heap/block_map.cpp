#include "pool/heap/block_map.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cassert>
#include <new>

namespace streampool::engine {
namespace {

// Nodes are mostly empty: straight from mmap, only the parts that are written take memory. They
// stay for good, since readers hold no lock.
template <typename Node>
Node& ensure(std::atomic<Node*>& link) {
  Node* node = link.load(std::memory_order_acquire);
  if (node != nullptr) return *node;
  void* const zeroes =
      mmap(nullptr, sizeof(Node), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (zeroes == MAP_FAILED) throw std::bad_alloc();
  if (link.compare_exchange_strong(node, static_cast<Node*>(zeroes))) {
    return *static_cast<Node*>(zeroes);
  }
  munmap(zeroes, sizeof(Node));
  return *node;
}

}  // namespace

constinit BlockMap::Branch BlockMap::low_branch_{};
constinit decltype(BlockMap::root_) BlockMap::root_{};

void BlockMap::prepare(Extent extent) {
  for (Address leaf = extent.address >> kLeafShift; leaf <= (extent.end() - 1) >> kLeafShift;
       ++leaf) {
    Branch& branch = leaf < kNodeSize ? low_branch_ : ensure(root_[leaf >> kNodeBits]);
    ensure(branch[leaf % kNodeSize]);
  }
}

// A null `table` stands for a new one.
BlockMap::Table* BlockMap::insert(Block& block, Table* table, Tables& tables) noexcept {
  if (table == nullptr) table = tables.take();
  table->blocks[index_in_table(block.address)].store(&block, std::memory_order_release);
  ++table->count;
  return table;
}

void BlockMap::add_loose(Block& block, Tables& tables) noexcept {
  const Value value = entry_of(block.address)->load(std::memory_order_relaxed);
  assert(value == 0 || (value & kTableBit) != 0);
  set({block.address, 1}, value_of(insert(block, value != 0 ? table_in(value) : nullptr, tables)));
}

void BlockMap::remove_loose(const Block& block, Tables& tables) noexcept {
  Table* const table = table_in(entry_of(block.address)->load(std::memory_order_relaxed));
  table->blocks[index_in_table(block.address)].store(nullptr, std::memory_order_relaxed);
  if (--table->count != 0) return;
  remove(block);
  tables.give(table);
}

void BlockMap::dissolve(Slab& slab, Tables& tables) noexcept {
  std::size_t slot = 0;
  for (Address start = slab.extent.address; start < slab.extent.end(); start += kSlabStep) {
    Table* table = nullptr;
    for (; slot < slab.slots.size() && slab.slots[slot].address < start + kSlabStep; ++slot) {
      if (!slab.is_free(slot)) table = insert(slab.slots[slot], table, tables);
    }
    set({start, 1}, value_of(table));
  }
}

Address BlockMap::nearest_entry(Address address, Address floor) noexcept {
  floor = round_down(floor, kSlabStep);
  for (;;) {
    const Address lowest = std::max(round_down(address, Address{1} << kLeafShift), floor);
    if (const Entry* entry = entry_of(address)) {
      for (Address left = (address - lowest) >> kEntryBits;; --left, --entry) {
        if (entry->load(std::memory_order_relaxed) != 0) {
          return std::min(address, lowest + (left << kEntryBits) + kSlabStep - 1);
        }
        if (left == 0) break;
      }
    }
    if (lowest == floor) return 0;
    address = lowest - 1;
  }
}

}  // namespace streampool::engine
