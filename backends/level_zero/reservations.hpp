#pragma once

#include <cstddef>
#include <map>
#include <optional>

#include "backends/level_zero/loader.hpp"
#include "backends/level_zero/types.hpp"

namespace streampool::level_zero {

/// The result of zeVirtualMemReserve. `size` and `hint` (or 0) are multiples of the page size for
/// `size`.
[[nodiscard]] ze_result_t try_reserve(ze_context_handle_t context, std::size_t size, Address hint,
                                      void** start);
/// The same, but empty when refused.
std::optional<Address> reserve_addresses(ze_context_handle_t context, std::size_t size,
                                         Address hint);

/// What the driver has reserved in a context. An aligned part of each is handed out.
class Reservations {
 public:
  void add(Extent reservation);
  void remove(Extent reservation) noexcept;
  /// Throws unless one holds the address.
  [[nodiscard]] Extent around(Address address);

 private:
  Mutex mutex_;
  std::map<Address, std::size_t> sizes_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::level_zero
