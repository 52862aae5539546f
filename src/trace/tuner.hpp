#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "src/trace/trials.hpp"

namespace streampool::trace {

/// Limits are tried in steps of the smallest page.
inline constexpr std::size_t kLimitStep = std::size_t{2} << 20;

/// Driver time is weighed over so many passes, since a program pays for a warm one again and again.
inline constexpr int kWeighedPasses = 100;
/// The driver time that a hundredth of the live bytes is worth, or of 1 GiB if that is more.
inline constexpr std::chrono::milliseconds kWorthOfOnePercent{20};

inline std::chrono::nanoseconds weighed_time(const Trial& trial) {
  return trial.figures.estimated_time_of(kWeighedPasses);
}

struct Tuning {
  /// The best of all trials, with footprint and driver time weighed together.
  Trial recommended;
  /// `smallest` fits under it. Neither its other knobs nor any others that were tried there fit
  /// one step lower. Fitting is not monotonic, so a limit further down, or up, may do otherwise.
  std::size_t smallest_limit = 0;
  Trial smallest;
  /// With the searched knobs at their defaults, if that fits the device.
  std::optional<Trial> untuned;
  /// A few trials that no other beats on both footprint and driver time, the smallest first.
  std::vector<Trial> trade;
};

/// Called before each trial, with what the search is after.
using Progress = std::function<void(std::string_view goal)>;

/// Nothing if no setting fits the simulated device.
std::optional<Tuning> tune(Trials& trials, const Progress& progress);

/// Of one or more trials, the one whose footprint and driver time are worth least together. Each
/// knob that is turned counts as a hundredth too, since it may have costs that sim does not show.
const Trial& best_bargain(const std::vector<Trial>& trials, std::uint64_t peak_live_bytes);

/// The Pareto front of footprint and driver time, thinned to `most` (2 or more) trials. Both ends
/// stay, and between them those that save the most time, a tenth at least.
std::vector<Trial> best_trades(std::vector<Trial> trials, std::size_t most);

}  // namespace streampool::trace
