#pragma once

#include <algorithm>

#include "pool/adaptors/adaptor.hpp"
#include "pool/heap/region_map.hpp"

namespace streampool::engine {

/// The program's own memory, under a pool. It may be a block of another pool, whose entries in the
/// process's maps must stay, so the engine knows it by other addresses: its shadow.
class ExternalMemory {
 public:
  /// A smaller one might hold no slab at all.
  static constexpr std::size_t kMinSize = 64 * kKiB;

  ExternalMemory(Extent memory, Owner& owner)
      : memory_(memory),
        owner_(owner),
        reserved_(RegionMap::add_shadow(kMaxAlignment + memory.size, owner)),
        shift_(reserved_.address - round_down(memory.address, kMaxAlignment)) {}
  ExternalMemory(const ExternalMemory&) = delete;
  ExternalMemory& operator=(const ExternalMemory&) = delete;
  ~ExternalMemory() { RegionMap::remove(reserved_.address, owner_); }

  [[nodiscard]] Extent memory() const { return memory_; }
  /// The part that blocks can use.
  [[nodiscard]] Extent shadow() const {
    const Address start = round_up(memory_.address, kMinAlignment);
    return {start + shift_, round_down(memory_.end(), kMinAlignment) - start};
  }

  /// 0 for an address outside it.
  [[nodiscard]] Address to_shadow(Address address) const {
    return memory_.contains(address) ? address + shift_ : 0;
  }
  [[nodiscard]] Address from_shadow(Address shadow) const { return shadow - shift_; }

 private:
  const Extent memory_;
  const Owner& owner_;
  const Extent reserved_;
  /// A multiple of kMaxAlignment.
  const Address shift_;
};

/// Makes a pool of external memory, and translates between its addresses and their shadows.
class ExternalMemoryAdaptor final : public Adaptor {
 public:
  ExternalMemoryAdaptor(Layers layers, const ExternalMemory& memory)
      : Adaptor(layers), memory_(memory) {
    core().mapper().adopt(memory.shadow());
  }

  Allocation allocate(Layout layout, std::size_t requested, Timeline& queue) override {
    Block* block = below().allocate(layout, requested, queue).block;
    // There may be no room for a slab, and yet for the least large block.
    const std::size_t size = std::max(layout.size, core().settings().min_bucket_size);
    if (block == nullptr && Request(size, layout.alignment).is_small()) {
      block = below().allocate({kMaxSmallSize + 1, layout.alignment}, requested, queue).block;
    }
    return {block != nullptr ? memory_.from_shadow(block->address) : 0, block};
  }

  Block* find(Address address) override { return below().find(memory_.to_shadow(address)); }

  std::optional<Extent> find_containing(Address address) override {
    std::optional<Extent> block = below().find_containing(memory_.to_shadow(address));
    if (block) block->address = memory_.from_shadow(block->address);
    return block;
  }

  void inspect(HeapSnapshot& snapshot) override {
    below().inspect(snapshot);
    for (HeapSnapshot::Item& item : snapshot.items)
      item.extent.address = memory_.from_shadow(item.extent.address);
  }

 private:
  const ExternalMemory& memory_;
};

}  // namespace streampool::engine
