#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "src/trace/trials.hpp"

namespace streampool::trace {

/// Limits are tried in steps of the smallest page.
inline constexpr std::size_t kLimitStep = std::size_t{2} << 20;

struct Tuning {
  /// `smallest` fits under it. Neither its other knobs nor any others that were tried there fit
  /// one step lower. Fitting is not monotonic, so a limit further down, or up, may do otherwise.
  std::size_t smallest_limit = 0;
  Trial smallest;
  /// With the searched knobs at their defaults, if that fits the device.
  std::optional<Trial> untuned;
  /// A few trials that no other beats on both footprint and driver calls, the smallest first.
  std::vector<Trial> trade;
};

/// Called before each trial, with what the search is after.
using Progress = std::function<void(std::string_view goal)>;

/// Nothing if no setting fits the simulated device.
std::optional<Tuning> tune(Trials& trials, const Progress& progress);

/// The Pareto front of footprint and driver calls, thinned to `most` (2 or more) trials. Both ends
/// stay, and between them those that save the most calls, a tenth at least.
std::vector<Trial> best_trades(std::vector<Trial> trials, std::size_t most);

}  // namespace streampool::trace
