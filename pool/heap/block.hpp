#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "pool/heap/range.hpp"
#include "pool/heap/region_map.hpp"
#include "pool/order/timeline.hpp"
#include "pool/policy/buckets.hpp"
#include "pool/policy/request.hpp"

namespace streampool::engine {

struct Slab;

/// What a user is handed: a slot of a slab, or ranges of the heap.
struct alignas(64) Block {
  Address address = 0;
  std::size_t size = 0;
  /// Work that may still touch the memory. A live block's is of the queue that allocated it.
  Fence fence;
  union {
    Block* next = nullptr;  ///< In a free list.
    std::size_t requested;  ///< While it is live: the size that was asked for.
  };
  Owner* owner = nullptr;
  union {
    Range* pieces = nullptr;  ///< Joined by `Range::next`.
    Slab* slab;               ///< If it is a slot.
  };
  bool is_live = false;
  bool has_metadata = false;
  /// A large block has its size class here.
  BucketIndex bucket = 0;
  /// A small block that is no slot is loose: it was cut from a heap, as large ones are.
  bool is_slot : 1 = false;
  /// A subpage block that lies in a side zone, and so hides no hole of the main heap.
  bool is_aside : 1 = false;
  /// The Window::Id that `address` is in, or 0.
  std::uint32_t window = 0;

  [[nodiscard]] Extent extent() const { return {address, size}; }
  [[nodiscard]] bool is_small() const { return size <= kMaxSmallSize; }
};
static_assert(sizeof(Block) == 64);

/// Whether `block`, which may be null, is a live block of that pool's and starts at `address`.
inline bool is_live_at(const Block* block, Address address, const Owner& owner) {
  return block != nullptr && block->address == address && block->is_live && block->owner == &owner;
}

/// A range of the heap that is cut into equal slots, for the small blocks of one bucket.
struct Slab {
  explicit Slab(std::size_t slot_count) : slots(new Block[slot_count], slot_count) {}
  Slab(const Slab&) = delete;
  Slab& operator=(const Slab&) = delete;
  ~Slab() { delete[] slots.data(); }

  /// Not a vector: a slab may serve a single block, so each word counts.
  const std::span<Block> slots;
  /// 2^32 / slot size, rounded up: a multiplication is quicker than a division.
  std::uint64_t slot_reciprocal = 0;
  std::uint16_t free_count = 0;
  Extent extent;
  /// Null once it is dissolved.
  Range* range = nullptr;
  /// Then each slot that is still out has a range of its own here.
  std::unique_ptr<std::vector<Range*>> remains;

  Slab* previous = nullptr;
  Slab* next = nullptr;
  std::array<std::uint64_t, kMaxSlabSlots / 64> free_slots{};
  /// Covers every free slot.
  Fence fence;

  [[nodiscard]] bool is_free(std::size_t slot) const {
    return ((free_slots[slot / 64] >> (slot % 64)) & 1) != 0;
  }
  /// Null in the unused end of the slab.
  Block* slot_at(Address address) {
    const std::size_t index = ((address - extent.address) * slot_reciprocal) >> 32;
    return index < slots.size() ? &slots[index] : nullptr;
  }
};

}  // namespace streampool::engine
