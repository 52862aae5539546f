#pragma once

#include <cstddef>
#include <map>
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

/// The result of zeVirtualMemMap, with nothing left mapped if memory has run out.
[[nodiscard]] ze_result_t try_map(ze_context_handle_t context, Address address, const Piece& piece);

/// Comes before an unmap. Intel's driver would keep the memory resident, with no address.
void evict_mapping(ze_context_handle_t context, const Device& owner, Extent mapping) noexcept;

/// A context's mappings, and each device's access to them.
///
/// Intel's driver enforces no access attribute, and to change one may move the mapping to offset 0.
/// So none is ever set: the driver has a mapping, for reading and writing, exactly while some
/// device has access to it.
class Mappings {
 public:
  explicit Mappings(ze_context_handle_t context) : context_(context) {}

  /// Notes the pieces side by side, as one mapping with no access.
  void add(const Device& owner, Extent reservation, Extent where, const std::vector<Piece>& pieces);
  /// Whether any part of the pieces' physical objects is in a mapping.
  [[nodiscard]] bool has_mapped(const std::vector<Piece>& pieces);
  /// If it fails, what it had unmapped is mapped again.
  void remove(Extent span);
  /// False when memory has run out. Throws kUnsupported for reading alone, and for a device that is
  /// not of the owner's root.
  [[nodiscard]] bool set_access(const Device& device, Extent span, Access access);
  [[nodiscard]] Access access(const Device& device, Address address);
  /// A device with access to the mapping at `address`: `user` if it can, or if there is no mapping.
  /// Throws if no device has access.
  [[nodiscard]] const Device& device_with_access(const Device& user, Address address);

 private:
  using Users = std::set<const Device*>;
  struct Mapping {
    const Device* owner = nullptr;
    std::size_t size = 0;
    /// The driver's calls take one at a time.
    std::vector<Piece> pieces;
    Users users;
    /// So many of the first pieces, and the addresses that they take, are mapped in the driver.
    std::size_t mapped_pieces = 0;
    Extent mapped;
  };

  /// Changes the users of whole mappings, or of none if it fails.
  template <typename Change>
  bool change_users(Extent span, Change change) SP_REQUIRES(mutex_);
  /// If it fails, the driver may have any number of the pieces.
  bool set_users(Mapping& mapping, Users users);
  bool map_pieces(Mapping& mapping);
  void unmap_pieces(Mapping& mapping);

  ze_context_handle_t context_;
  Mutex mutex_;
  std::map<Address, Mapping> mappings_ SP_GUARDED_BY(mutex_);
  /// The physical object of every mapping's pieces.
  std::multiset<ze_physical_mem_handle_t> physicals_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::level_zero
