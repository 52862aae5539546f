// The sizes of small blocks, and the classes that statistics are kept by.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "pool/policy/tuning.hpp"

namespace streampool::engine {

using policy::kMaxSmallSize;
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
    size += std::max(kMinAlignment, std::bit_floor(size) / policy::kBucketsPerDoubling);
    std::size_t slab_size = kSlabStep;
    while (slab_size % size > slab_size / policy::kSlabWasteShare) slab_size += kSlabStep;
    bucket.size = static_cast<std::uint32_t>(size);
    bucket.slab_size = static_cast<std::uint32_t>(slab_size);
    bucket.capacity = static_cast<std::uint32_t>(std::clamp(policy::kCachedBytesPerBucket / size,
                                                            policy::kMinCachedPerBucket,
                                                            policy::kMaxCachedPerBucket));
    bucket.batch =
        static_cast<std::uint32_t>(std::min(policy::kBatchBytes / size, policy::kMaxBatch));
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

/// The buckets, and then a class for each doubling.
inline constexpr std::size_t kSizeClassCount =
    kBucketCount + std::bit_width(kMaxRequest / kMaxSmallSize);

inline BucketIndex size_class(std::size_t size) {
  if (size <= kMaxSmallSize) return bucket_of(size);
  return static_cast<BucketIndex>(kBucketCount - 1 + std::bit_width((size - 1) / kMaxSmallSize));
}

/// The largest size in it.
constexpr std::size_t size_of_class(std::size_t index) {
  return index < kBucketCount ? kBuckets[index].size : kMaxSmallSize << (index - kBucketCount + 1);
}

}  // namespace streampool::engine
