#pragma once

#include <cstddef>
#include <cstdint>

namespace streampool::engine {

/// A position in a device's address space. The engine never reads or writes through one.
using Address = std::uintptr_t;

inline constexpr std::size_t kKiB = std::size_t{1} << 10;
inline constexpr std::size_t kMiB = std::size_t{1} << 20;
inline constexpr std::size_t kGiB = std::size_t{1} << 30;

/// Every block's address and size are multiples of this.
inline constexpr std::size_t kMinAlignment = 256;
inline constexpr std::size_t kMaxAlignment = 2 * kMiB;
/// Pages are multiples of this, at multiples of this.
inline constexpr std::size_t kMinPage = 2 * kMiB;
/// Larger requests are refused at once, so that no rounding can overflow.
inline constexpr std::size_t kMaxRequest = std::size_t{1} << 46;

/// `step` is a power of two.
constexpr std::size_t round_down(std::size_t value, std::size_t step) {
  return value & ~(step - 1);
}

/// `step` is a power of two.
constexpr std::size_t round_up(std::size_t value, std::size_t step) {
  return round_down(value + step - 1, step);
}

constexpr std::size_t less_or_zero(std::size_t value, std::size_t deduction) {
  return value > deduction ? value - deduction : 0;
}

struct Extent {
  Address address = 0;
  std::size_t size = 0;

  [[nodiscard]] constexpr Address end() const { return address + size; }
  [[nodiscard]] constexpr bool contains(Address other) const { return other - address < size; }
  [[nodiscard]] constexpr bool overlaps(Extent other) const {
    return address < other.end() && other.address < end();
  }

  friend constexpr bool operator==(Extent, Extent) = default;
};

}  // namespace streampool::engine
