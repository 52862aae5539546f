// The addresses of all simulated devices. No real memory has them, and touching one faults.
#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <optional>
#include <ranges>
#include <vector>

#include "pool/backend.hpp"

namespace streampool::sim {

class Memory;

/// As on CUDA, reservations and mappings belong to the process, and each device has its own access.
class AddressSpace {
 public:
  using Address = engine::Address;
  using Extent = engine::Extent;

  static AddressSpace& instance();

  /// The lowest free addresses that fit, from `hint` up.
  std::optional<Address> reserve(const Memory& device, std::size_t size, std::size_t alignment,
                                 Address hint);
  void unreserve(Extent reservation);
  std::size_t reserved_bytes(const Memory& device);

  /// `page` is one of `device`'s.
  void map(const Memory& device, Extent where, engine::PageHandle page);
  void unmap(Extent mappings);
  bool is_mapped(engine::PageHandle page);
  engine::PageHandle page_at(Address address);

  void set_access(const Memory& device, Extent mappings, engine::Access access);
  engine::Access access(const Memory& device, Address address);
  /// See Memory::physical.
  std::vector<Extent> physical(const Memory& device, Extent addresses);

  /// Drops all that a device leaves behind.
  void forget(const Memory& device);

 private:
  struct Reservation {
    std::size_t size = 0;
    const Memory* owner = nullptr;
  };
  struct Mapping {
    std::size_t size = 0;
    engine::PageHandle page{};
    const Memory* owner = nullptr;
    std::map<const Memory*, engine::Access> access;
  };
  using Mappings = std::map<Address, Mapping>;
  using MappingRange = std::ranges::subrange<Mappings::iterator>;

  AddressSpace() = default;

  MappingRange mappings_starting_in(Extent extent);
  MappingRange whole_mappings(Extent extent);
  Mappings::iterator find_mapping(Address address);
  Mappings::value_type& mapping_at(Address address);
  Mappings::iterator erase(Mappings::iterator mapping);
  void erase(MappingRange mappings);

  std::mutex mutex_;
  std::map<Address, Reservation> reservations_;
  Mappings mappings_;
  std::map<engine::PageHandle, std::size_t> mapping_counts_;
};

}  // namespace streampool::sim
