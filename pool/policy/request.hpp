#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "pool/base/units.hpp"
#include "pool/policy/buckets.hpp"

namespace streampool::engine {

/// What CUDA's textures need, and so what its own allocators give.
inline constexpr std::size_t kTextureAlignment = 512;

/// What a block's size is rounded to. Where many have a texture's alignment, a finer step would
/// leave slivers between them that none could use.
constexpr std::size_t size_step(std::size_t alignment) {
  return std::clamp(alignment, kMinAlignment, kTextureAlignment);
}

struct Layout {
  std::size_t size = 0;
  std::size_t alignment = kMinAlignment;
};

/// Blocks of like size grow a pool in regions of their own, so that each gets pages that suit it.
/// The first two zones share the main heap. Each side zone is a heap of its own, which keeps its
/// blocks out of large pages.
enum class Zone : std::uint8_t { kMain, kMedium, kSubpage, kSlabs };

constexpr bool is_side_zone(Zone zone) { return zone > Zone::kMedium; }

/// A valid request after rounding.
class Request {
 public:
  Request(std::size_t size, std::size_t alignment)
      : last_byte_(size - 1), alignment_mask_((alignment - 1) | (kMinAlignment - 1)) {}

  // A slot is aligned to each power of two that divides its size, so a small size is rounded up to
  // the alignment. A size that this takes past the buckets becomes the least large one.
  [[nodiscard]] bool is_small() const { return (last_byte_ | alignment_mask_) < kMaxSmallSize; }
  [[nodiscard]] BucketIndex bucket() const { return bucket_of((last_byte_ | alignment_mask_) + 1); }
  [[nodiscard]] Layout layout() const {
    const std::size_t last_byte =
        is_small() ? last_byte_ | alignment_mask_
                   : std::max(last_byte_, kMaxSmallSize) | (size_step(alignment_mask_ + 1) - 1);
    return {last_byte + 1, alignment_mask_ + 1};
  }

  [[nodiscard]] Zone zone() const {
    if (is_small()) return Zone::kSlabs;
    if (last_byte_ < policy::kMaxSubpageSize && alignment_mask_ < kSlabStep) return Zone::kSubpage;
    return last_byte_ < policy::kMaxMediumSize ? Zone::kMedium : Zone::kMain;
  }

  /// What the heap has to find: the block, or a slab for it.
  [[nodiscard]] Layout heap_layout() const {
    return is_small() ? Layout{kBuckets[bucket()].slab_size, kSlabStep} : layout();
  }

 private:
  std::size_t last_byte_;
  std::size_t alignment_mask_;
};

}  // namespace streampool::engine
