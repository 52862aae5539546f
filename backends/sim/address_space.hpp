// The addresses of all simulated devices. No real memory has them, and touching one faults.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <ranges>
#include <vector>

#include "backends/sim/types.hpp"

namespace streampool::sim {

/// Names the memory of one device, or the host memory of one family.
struct Owner {
  std::uintptr_t family = 0;
  std::uintptr_t memory_id = 0;

  auto operator<=>(const Owner&) const = default;
};

/// As on CUDA, reservations and mappings belong to the process, and each device has its own access.
class AddressSpace {
 public:
  struct Mapping {
    Extent where;
    PageHandle page{};
    Owner owner;
    /// Set for a segment, whose access goes by its kind and not by `granted`.
    std::optional<MemoryKind> segment_kind;
    std::map<Owner, Access> granted;

    [[nodiscard]] Access granted_to(Owner device) const;
    friend std::size_t size_of(const Mapping& mapping) { return mapping.where.size; }
  };

  static AddressSpace& instance();
  /// Whether none of the addresses is simulated, so that they stand for ordinary host memory.
  static bool is_outside(Extent addresses);

  /// The lowest free addresses that fit, from `hint` up.
  std::optional<Address> reserve(Owner owner, std::size_t size, std::size_t alignment,
                                 Address hint);
  void unreserve(Extent reservation);
  std::size_t reserved_bytes(Owner owner);

  void map(const Mapping& mapping);
  void unmap(Extent mappings);
  bool is_mapped(PageHandle page);
  void set_access(Owner device, Extent mappings, Access access);
  std::optional<Mapping> mapping_at(Address address);
  /// In order of address. Throws unless all the addresses are mapped.
  std::vector<Mapping> mappings_under(Extent addresses);

  /// Drops all that an owner leaves behind.
  void forget(Owner owner);

 private:
  struct Reservation {
    std::size_t size = 0;
    Owner owner;
  };
  using Mappings = std::map<Address, Mapping>;
  using MappingRange = std::ranges::subrange<Mappings::iterator>;

  AddressSpace() = default;

  MappingRange mappings_starting_in(Extent extent) SP_REQUIRES(mutex_);
  MappingRange whole_mappings(Extent extent) SP_REQUIRES(mutex_);
  Mappings::iterator erase(Mappings::iterator mapping) SP_REQUIRES(mutex_);
  void erase(MappingRange mappings) SP_REQUIRES(mutex_);

  Mutex mutex_;
  std::map<Address, Reservation> reservations_ SP_GUARDED_BY(mutex_);
  Mappings mappings_ SP_GUARDED_BY(mutex_);
  std::map<PageHandle, std::size_t> mapping_counts_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::sim
