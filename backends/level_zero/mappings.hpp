#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "backends/level_zero/hardware.hpp"
#include "backends/level_zero/types.hpp"

namespace streampool::level_zero {

/// Part of one of the driver's physical memory objects.
struct Piece {
  ze_physical_mem_handle_t physical = nullptr;
  std::size_t offset = 0;
  std::size_t size = 0;
};

/// Empty when refused. `size` and `hint` (or 0) are multiples of the page size for `size`.
std::optional<Address> reserve_addresses(ze_context_handle_t context, std::size_t size,
                                         Address hint);

/// The result of zeVirtualMemMap, with nothing left mapped if memory has run out.
[[nodiscard]] ze_result_t try_map(ze_context_handle_t context, Address address, const Piece& piece,
                                  ze_memory_access_attribute_t access);

/// A context's mappings, and each device's access to them. Level Zero has one access attribute for
/// all devices, which is kept at the most that any has. Residency is for each device.
class Mappings {
 public:
  explicit Mappings(ze_context_handle_t context) : context_(context) {}

  /// Maps the pieces side by side, as one mapping with no access. False when memory has run out.
  [[nodiscard]] bool map(const Device& owner, Extent where, const std::vector<Piece>& pieces);
  /// Whether any part of the pieces' physical objects is mapped.
  [[nodiscard]] bool has_mapped(const std::vector<Piece>& pieces);
  /// If it fails, what it had unmapped is mapped again.
  void unmap(Extent span);
  [[nodiscard]] bool set_access(const Device& device, Extent span, Access access);
  [[nodiscard]] Access access(const Device& device, Address address);
  /// The owner of the mapping at `address`, if that device has access and `user` has none.
  [[nodiscard]] const Device* owner_out_of_reach(const Device& user, Address address);

 private:
  struct Part : Extent {
    ze_physical_mem_handle_t physical = nullptr;
    std::size_t offset = 0;
  };
  struct Mapping {
    const Device* owner = nullptr;
    std::size_t size = 0;
    /// What the driver has mapped. Its calls take one at a time.
    std::vector<Part> parts;
    std::map<const Device*, Access> access;
  };

  void unmap_parts(Mapping& mapping) SP_REQUIRES(mutex_);
  void map_again(const Mapping& mapping, const Part& part);
  bool apply(Mapping& mapping, const Device& device, Access access);

  ze_context_handle_t context_;
  Mutex mutex_;
  std::map<Address, Mapping> mappings_ SP_GUARDED_BY(mutex_);
  /// The physical object of every mapped part.
  std::multiset<ze_physical_mem_handle_t> mapped_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::level_zero
