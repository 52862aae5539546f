#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "pool/buckets.hpp"
#include "pool/units.hpp"

namespace streampool::engine {

struct Shape {
  std::size_t size = 0;
  std::size_t alignment = kMinAlignment;
};

/// Each zone is a heap. Small blocks have zones of their own, as far as those have room: among
/// large blocks, each would split a hole and hold a whole page.
enum class Zone : std::uint8_t { kMain, kMedium, kSlabs };
inline constexpr std::array kZones{Zone::kMain, Zone::kMedium, Zone::kSlabs};
inline constexpr std::size_t kMaxMediumSize = 256 * kKiB;

/// The most that a zone other than the main one may hold, beside a main one of `main_bytes`. It is
/// little, since large blocks cannot use it.
constexpr std::size_t side_zone_capacity(Zone zone, std::size_t main_bytes) {
  return zone == Zone::kSlabs ? 16 * kMiB : std::max(kMinPage, main_bytes / 128);
}

/// A valid request after rounding.
class Request {
 public:
  Request(std::size_t size, std::size_t alignment)
      : shape_{round_up(size, kMinAlignment), std::max(alignment, kMinAlignment)} {
    if (size > kMaxSmallSize) return;
    // A slot is aligned to each power of two that divides its size; a slab, to no more than its
    // step.
    shape_.size =
        alignment <= kSlabStep ? round_up(size, shape_.alignment) : kMaxSmallSize + kMinAlignment;
  }

  [[nodiscard]] bool is_small() const { return shape_.size <= kMaxSmallSize; }
  [[nodiscard]] BucketIndex bucket() const { return bucket_of(shape_.size); }
  [[nodiscard]] Shape shape() const { return shape_; }

  [[nodiscard]] Zone zone() const {
    if (is_small()) return Zone::kSlabs;
    return shape_.size <= kMaxMediumSize && shape_.alignment <= kSlabStep ? Zone::kMedium
                                                                          : Zone::kMain;
  }

  /// What the heap has to find: the block, or a slab for it.
  [[nodiscard]] Shape heap_shape() const {
    return is_small() ? Shape{kBuckets[bucket()].slab_size, kSlabStep} : shape_;
  }

 private:
  Shape shape_;
};

}  // namespace streampool::engine
