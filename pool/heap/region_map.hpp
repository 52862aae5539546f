#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "pool/base/interface.hpp"
#include "pool/base/units.hpp"

namespace streampool::engine {

/// A pool, or whatever else holds addresses.
class Owner : public Interface, public std::enable_shared_from_this<Owner> {};

/// The process's map from any address to its owner. It takes a lock, unlike BlockMap.
class RegionMap {
 public:
  struct Region {
    Extent extent;
    /// To compare with. It may be gone.
    const Owner* owner = nullptr;
    /// Empty if the owner is on its way out.
    std::shared_ptr<Owner> kept;
  };

  /// Replaces any that it overlaps: their owners have given the addresses back, and will say so.
  static void add(Extent extent, Owner& owner);
  /// Addresses that no memory can have, at a multiple of kMaxAlignment.
  static Extent add_shadow(std::size_t size, Owner& owner);
  static void remove(Address start, const Owner& owner) noexcept;
  static std::optional<Region> find(Address address);
};

}  // namespace streampool::engine
