#pragma once

#include <cstddef>
#include <optional>

#include "pool/caching/window_plan.hpp"
#include "pool/policy/pacing.hpp"
#include "pool/policy/policy.hpp"

namespace streampool::engine {

/// A window if that has pieces, and otherwise new memory.
struct GrowthPlan {
  WindowPlan window;
  Zone zone = Zone::kMain;
  /// What the zone's heap holds now for blocks of this size.
  std::size_t heap_bytes = 0;
  /// What a new region has to hold: the request, or only what the free pages lack for a window.
  Layout layout;
  /// Empty if it takes a new region.
  std::optional<Heap::Growth> in_place;
  /// To be added even if less would do.
  std::size_t min_bytes = 0;
  std::size_t largest_page = 0;
  /// What to ask for where no page can be mapped.
  std::size_t segment_bytes = 0;
  /// Smaller blocks keep out of that segment while the pool can grow.
  std::size_t least_block = 0;
  /// Whether as much of the main heap's idle memory should go back first.
  bool replaces_idle = false;
  /// So much of the new memory should take the place of idle pages, which go back first.
  std::size_t moved_bytes = 0;

  /// The least that this step has to add.
  [[nodiscard]] std::size_t bytes_needed() const {
    return in_place ? in_place->bytes : layout.size;
  }
};

/// Decides how to meet a request that fits nowhere in the arena. It changes nothing there, and has
/// no lock.
class GrowthPlanner {
 public:
  GrowthPlanner(MemoryKind kind, std::size_t min_growth) : kind_(kind), min_growth_(min_growth) {}

  struct Need {
    const Request& request;
    const ReuseFilter& filter;
    policy::GrowthGoal goal;
    Arena::Effort effort;
  };
  GrowthPlan plan(const Arena& arena, const PageHeap& pages, const Need& need);

  [[nodiscard]] std::size_t min_growth() const { return min_growth_; }

  /// For pages that were mapped again, or made anew in another zone.
  void note_remapping(std::size_t page_count) { debt_.add(page_count); }
  void note_move(std::size_t page_count) { debt_.add(page_count * policy::kRemappingsPerMove); }
  /// The pool has gone from `before` to `after` bytes by a trim, of all that was idle or of a part.
  void note_trim(std::size_t before, std::size_t after, bool is_whole);

 private:
  const MemoryKind kind_;
  const std::size_t min_growth_;
  policy::StitchDebt debt_;
  policy::GrowthTrend trend_;
  /// The most that blocks have taken, as seen at misses, and never above what is reserved.
  std::size_t peak_bytes_ = 0;
  /// What the pool held before the trims since it last grew, and what they left.
  std::size_t former_bytes_ = 0;
  std::size_t trimmed_to_ = kUnlimited;
};

}  // namespace streampool::engine
