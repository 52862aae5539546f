#pragma once

#include <algorithm>
#include <cstddef>

#include "pool/buckets.hpp"
#include "pool/units.hpp"

namespace streampool::engine {

struct Shape {
  std::size_t size = 0;
  std::size_t alignment = kMinAlignment;
};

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

  /// What the heap has to find: the block, or a slab for it.
  [[nodiscard]] Shape heap_shape() const {
    return is_small() ? Shape{kBuckets[bucket()].slab_size, kSlabStep} : shape_;
  }

 private:
  Shape shape_;
};

}  // namespace streampool::engine
