#pragma once

#include "pool/base/units.hpp"
#include "pool/heap/region_map.hpp"

namespace streampool::engine {

/// Memory that a program lends to a pool. It may be a block of another pool, whose entries in the
/// process's maps must stay, so the engine knows it by other addresses: its shadow.
class ExternalMemory {
 public:
  /// A smaller one might hold no slab at all.
  static constexpr std::size_t kMinSize = 64 * kKiB;

  ExternalMemory(Extent memory, Owner& borrower)
      : memory_(memory),
        borrower_(borrower),
        reserved_(RegionMap::add_shadow(kMaxAlignment + memory.size, borrower)),
        shift_(reserved_.address - round_down(memory.address, kMaxAlignment)) {}
  ExternalMemory(const ExternalMemory&) = delete;
  ExternalMemory& operator=(const ExternalMemory&) = delete;
  ~ExternalMemory() { RegionMap::remove(reserved_.address, borrower_); }

  [[nodiscard]] Extent memory() const { return memory_; }
  /// The part that blocks can use.
  [[nodiscard]] Extent shadow() const {
    const Address start = round_up(memory_.address, kMinAlignment);
    return {start + shift_, round_down(memory_.end(), kMinAlignment) - start};
  }

  /// 0 for an address outside the loan.
  [[nodiscard]] Address to_shadow(Address address) const {
    return memory_.contains(address) ? address + shift_ : 0;
  }
  [[nodiscard]] Address from_shadow(Address shadow) const { return shadow - shift_; }

 private:
  const Extent memory_;
  const Owner& borrower_;
  const Extent reserved_;
  /// A multiple of kMaxAlignment.
  const Address shift_;
};

}  // namespace streampool::engine
