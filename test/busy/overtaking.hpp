// Scripted races that leave nothing to chance: one queue is stalled with a block still to check,
// while another fills whatever the allocator gives it next.
#pragma once

#include <array>
#include <cstdint>

#include "test/busy/allocator.hpp"
#include "test/busy/kernels.hpp"

namespace streampool::test {

/// How the block that the stalled queue needs gets back to the allocator.
enum class Release {
  kFreed,
  kFreedThenQueueDropped,
  kTakenAgainAndFreedUnusedElsewhere,
  kFreedElsewhereAfterRecordUse,
};

inline constexpr std::array kReleases{Release::kFreed, Release::kFreedThenQueueDropped,
                                      Release::kTakenAgainAndFreedUnusedElsewhere,
                                      Release::kFreedElsewhereAfterRecordUse};

/// Runs the race for small and large blocks. Returns how many bytes it asked to have checked.
std::uint64_t overtake(Release release, Allocator& allocator, Kernels& kernels);

}  // namespace streampool::test
