// How to meet a request that fits nowhere in the arena. Planning changes nothing.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "pool/heap/arena.hpp"
#include "pool/pages/page_heap.hpp"
#include "pool/policy/policy.hpp"

namespace streampool::engine {

/// A new window if there are `pieces`, and otherwise new memory.
struct GrowthPlan {
  /// Runs of whole free pages.
  std::vector<Extent> pieces;
  Zone zone = Zone::kMain;
  /// What the zone holds now.
  std::size_t zone_bytes = 0;
  /// What a new region has to hold: the request, or only what the free pages lack for a window.
  Layout layout;
  /// Empty if it takes a new region.
  std::optional<Heap::Growth> in_place;
  /// To be added even if less would do.
  std::size_t min_bytes = 0;
  std::size_t largest_page = 0;
};

GrowthPlan plan_growth(const Arena& arena, const PageHeap& pages, const Request& request,
                       const ReuseFilter& filter, policy::GrowthGoal goal, std::size_t min_growth);

}  // namespace streampool::engine
