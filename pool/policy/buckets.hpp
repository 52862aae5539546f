// The sizes of small blocks, and what follows from each.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "pool/base/units.hpp"

namespace streampool::engine {

/// Larger blocks are cut to size from the heap.
inline constexpr std::size_t kMaxSmallSize = 32 * kKiB;
/// Slabs start and end at multiples of this.
inline constexpr std::size_t kSlabStep = kMaxSmallSize;
inline constexpr std::size_t kMaxSlabSlots = 128;

struct Bucket {
  std::uint32_t size = 0;
  std::uint32_t slab_size = 0;
  /// The most blocks that one queue keeps.
  std::uint32_t capacity = 0;
  /// How many blocks a queue takes at a time.
  std::uint32_t batch = 0;
};

using BucketIndex = std::uint8_t;
inline constexpr std::size_t kBucketCount = 40;

/// Steps of 256 B up to 4 KiB, then eight for each doubling.
inline constexpr std::array<Bucket, kBucketCount> kBuckets = [] {
  std::array<Bucket, kBucketCount> buckets;
  std::size_t size = 0;
  for (Bucket& bucket : buckets) {
    size += std::max(kMinAlignment, std::bit_floor(size) / 8);
    std::size_t slab_size = kSlabStep;
    while (slab_size % size > slab_size / 16) slab_size += kSlabStep;
    bucket.size = static_cast<std::uint32_t>(size);
    bucket.slab_size = static_cast<std::uint32_t>(slab_size);
    bucket.capacity =
        static_cast<std::uint32_t>(std::clamp<std::size_t>(256 * kKiB / size, 8, 128));
    bucket.batch = static_cast<std::uint32_t>(std::clamp<std::size_t>(32 * kKiB / size, 1, 32));
  }
  return buckets;
}();
static_assert(kBuckets.back().size == kMaxSmallSize);
static_assert(std::ranges::all_of(kBuckets, [](const Bucket& bucket) {
  return bucket.slab_size / bucket.size <= kMaxSlabSlots;
}));

/// `size` is from 1 to kMaxSmallSize. A power of two that divides it divides the bucket's size too.
inline BucketIndex bucket_of(std::size_t size) {
  static constexpr auto kByStep = [] {
    std::array<BucketIndex, kMaxSmallSize / kMinAlignment> table{};
    BucketIndex bucket = 0;
    for (std::size_t step = 0; step < table.size(); ++step) {
      if ((step + 1) * kMinAlignment > kBuckets[bucket].size) ++bucket;
      table[step] = bucket;
    }
    return table;
  }();
  return kByStep[(size - 1) / kMinAlignment];
}

}  // namespace streampool::engine
