#include "backends/level_zero/reservations.hpp"

#include "backends/extent_map.hpp"

namespace streampool::level_zero {

ze_result_t try_reserve(ze_context_handle_t context, std::size_t size, Address hint, void** start) {
  const ze_result_t result = ze().reserve.attempt(context, to_pointer(hint), size, start);
  if (result != ZE_RESULT_ERROR_INVALID_NULL_POINTER) return result;
  // Older validation layers insist on a hint. The driver looks elsewhere if this one is taken.
  constexpr Address kAnyHint = Address{1} << 45;
  return ze().reserve.attempt(context, to_pointer(kAnyHint), size, start);
}

std::optional<Address> reserve_addresses(ze_context_handle_t context, std::size_t size,
                                         Address hint) {
  void* start = nullptr;
  const ze_result_t result = try_reserve(context, size, hint, &start);
  if (means_no_room(result) || result == ZE_RESULT_ERROR_UNSUPPORTED_SIZE) return std::nullopt;
  ze().reserve.check(result);
  return reinterpret_cast<Address>(start);
}

void Reservations::add(Extent reservation) {
  const LockGuard lock(mutex_);
  sizes_.emplace(reservation.address, reservation.size);
}

void Reservations::remove(Extent reservation) noexcept {
  const LockGuard lock(mutex_);
  sizes_.erase(reservation.address);
}

Extent Reservations::around(Address address) {
  const LockGuard lock(mutex_);
  const auto found = extent_map::find(sizes_, address);
  if (found == sizes_.end()) throw_invalid("{:#x} is in no reservation of this context", address);
  return {found->first, found->second};
}

}  // namespace streampool::level_zero
