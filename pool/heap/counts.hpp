// What statistics are kept by.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "pool/policy/buckets.hpp"

namespace streampool::engine {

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

/// Allocations that a queue's cache could not serve, and what they took.
struct Misses {
  std::uint64_t count = 0;
  std::uint64_t waits = 0;
  std::uint64_t stitches = 0;
  std::uint64_t driver_calls = 0;

  void operator+=(const Misses& other) {
    count += other.count;
    waits += other.waits;
    stitches += other.stitches;
    driver_calls += other.driver_calls;
  }
};

}  // namespace streampool::engine
