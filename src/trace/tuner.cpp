#include "src/trace/tuner.hpp"

#include <algorithm>
#include <cstdint>
#include <string>
#include <tuple>
#include <utility>

#include "src/config/values.hpp"

namespace streampool::trace {
namespace {

constexpr std::size_t kTradeRows = 8;
constexpr double kNotableShare = 0.9;

/// Knobs to try under various limits.
struct Variant {
  KnobValues knobs;
  /// Whether the whole limit is reserved at the start.
  bool reserves_limit = false;
};

std::size_t steps_for(std::uint64_t bytes) { return (bytes + kLimitStep - 1) / kLimitStep; }

// Limits are counted in steps.
class Search {
 public:
  Search(Trials& trials, const Progress& progress)
      : trials_(trials),
        progress_(progress),
        floor_(std::max<std::size_t>(steps_for(trials.trace().peak_live_bytes), 1)),
        ceiling_(trials.memory_bytes() / kLimitStep) {}

  std::optional<Tuning> run() {
    if (floor_ > ceiling_) return std::nullopt;
    goal_ = "trying knobs with no limit";
    const Trial* const untuned = attempt({});
    std::vector<Variant> variants = {{}, {.reserves_limit = true}, {try_without_limit()}};
    for (const KnobValues& knobs : cache_settings()) variants.push_back({knobs});

    goal_ = "looking for the smallest single segment";
    variants.push_back({{{"mapping", "off"}}, true});
    const std::optional<std::size_t> segment = climb(variants.back(), ceiling_);

    goal_ = "looking for the smallest limit";
    std::optional<std::size_t> limit = climb(variants.front(), segment.value_or(ceiling_));
    if (!limit) limit = segment;
    if (!limit) return std::nullopt;
    limit = lower_with_any(variants, *limit);

    Tuning tuning{.smallest_limit = *limit * kLimitStep, .smallest = *quickest(variants, *limit)};
    if (untuned != nullptr) {
      goal_ = "trying limits in between";
      tuning.untuned = *untuned;
      const std::size_t peak = std::max(steps_for(untuned->figures.peak_reserved_bytes), *limit);
      for (const std::size_t share : {8U, 4U, 2U}) attempt({}, *limit + ((peak - *limit) / share));
    }
    const std::vector<Trial> all = trials_.all_that_fit();
    tuning.recommended = best_bargain(all, trials_.trace().peak_live_bytes);
    tuning.trade = best_trades(all, kTradeRows);
    return tuning;
  }

 private:
  const Trial* attempt(KnobValues knobs) {
    progress_(goal_);
    return trials_.run(std::move(knobs));
  }

  const Trial* attempt(Variant variant, std::size_t limit) {
    variant.knobs["limit"] = config::format_size(limit * kLimitStep);
    if (variant.reserves_limit) variant.knobs["initial_size"] = variant.knobs["limit"];
    return attempt(std::move(variant.knobs));
  }

  // Settings that make queues keep less freed memory to themselves.
  [[nodiscard]] std::vector<KnobValues> cache_settings() const {
    std::vector<KnobValues> settings = {{{"capacity", "0"}}};
    if (trials_.trace().queue_count > 1) settings.push_back({{"max_pending", "0"}});
    return settings;
  }

  // Gives the knobs with the least footprint.
  KnobValues try_without_limit() {
    std::vector<KnobValues> candidates = {{}, {{"mapping", "off"}}};
    for (const KnobValues& knobs : cache_settings()) candidates.push_back(knobs);
    for (std::size_t steps = 8; steps <= std::min<std::size_t>(floor_, 2048); steps *= 4) {
      const std::string size = config::format_size(steps * kLimitStep);
      candidates.push_back({{"slab_size", size}});
      candidates.push_back({{"slab_size", size}, {"mapping", "off"}});
    }
    // Room to spare saves stitching.
    for (const std::size_t spare : {std::size_t{0}, floor_ / 16, floor_ / 4, floor_ / 2}) {
      candidates.push_back({{"initial_size", config::format_size((floor_ + spare) * kLimitStep)}});
    }
    return *std::ranges::min_element(candidates, {}, [&](const KnobValues& knobs) {
      const Trial* const trial = attempt(knobs);
      return trial != nullptr ? trial->figures.peak_reserved_bytes : SIZE_MAX;
    });
  }

  // A limit up to `most` that fits, one step above one that does not. The answer is seldom far
  // above the live bytes, so it starts there.
  std::optional<std::size_t> climb(const Variant& variant, std::size_t most) {
    for (std::size_t fails = floor_ - 1, stride = 1; fails < most; stride *= 2) {
      const std::size_t limit = std::min(fails + stride, most);
      if (attempt(variant, limit) != nullptr) return bisect(variant, fails, limit);
      fails = limit;
    }
    return std::nullopt;
  }

  std::size_t bisect(const Variant& variant, std::size_t fails, std::size_t fits) {
    while (fits - fails > 1) {
      const std::size_t middle = fails + ((fits - fails) / 2);
      (attempt(variant, middle) != nullptr ? fits : fails) = middle;
    }
    return fits;
  }

  // Until no variant fits one step lower.
  std::size_t lower_with_any(const std::vector<Variant>& variants, std::size_t limit) {
    while (limit > floor_) {
      const auto lower = std::ranges::find_if(
          variants, [&](const Variant& variant) { return attempt(variant, limit - 1) != nullptr; });
      if (lower == variants.end()) break;
      limit = bisect(*lower, floor_ - 1, limit - 1);
    }
    return limit;
  }

  // Of those that fit, the first with the least driver time.
  const Trial* quickest(const std::vector<Variant>& variants, std::size_t limit) {
    const Trial* best = nullptr;
    for (const Variant& variant : variants) {
      const Trial* const trial = attempt(variant, limit);
      if (trial == nullptr) continue;
      if (best == nullptr || weighed_time(*trial) < weighed_time(*best)) best = trial;
    }
    return best;
  }

  Trials& trials_;
  const Progress& progress_;
  std::string_view goal_;
  const std::size_t floor_;  // No smaller limit holds the live bytes.
  const std::size_t ceiling_;
};

}  // namespace

std::optional<Tuning> tune(Trials& trials, const Progress& progress) {
  return Search(trials, progress).run();
}

const Trial& best_bargain(const std::vector<Trial>& trials, std::uint64_t peak_live_bytes) {
  constexpr std::uint64_t kLeastWhole = std::uint64_t{1} << 30;
  const double percent = static_cast<double>(std::max(peak_live_bytes, kLeastWhole)) / 100;
  return *std::ranges::min_element(trials, {}, [&](const Trial& trial) {
    const double percents = (static_cast<double>(trial.figures.peak_reserved_bytes) / percent) +
                            static_cast<double>(trial.knobs_turned);
    return std::tuple((percents * to_ms(kWorthOfOnePercent)) + to_ms(weighed_time(trial)),
                      trial.figures.waits, trial.conf.size());
  });
}

std::vector<Trial> best_trades(std::vector<Trial> trials, std::size_t most) {
  std::ranges::stable_sort(trials, {}, [](const Trial& trial) {
    const Measurement& figures = trial.figures;
    return std::tuple(figures.peak_reserved_bytes, weighed_time(trial), figures.waits,
                      trial.conf.size());
  });
  std::vector<Trial> best;
  for (Trial& trial : trials) {
    if (best.empty() || weighed_time(trial) < weighed_time(best.back())) {
      best.push_back(std::move(trial));
    }
  }
  // The share of the time in the row above that a row still takes.
  const auto share = [&](std::size_t row) {
    return to_ms(weighed_time(best[row])) / to_ms(weighed_time(best[row - 1]));
  };
  while (best.size() > 2) {
    std::size_t least_saving = 1;
    for (std::size_t row = 2; row + 1 < best.size(); ++row) {
      if (share(row) > share(least_saving)) least_saving = row;
    }
    if (best.size() <= most && share(least_saving) <= kNotableShare) break;
    best.erase(best.begin() + static_cast<std::ptrdiff_t>(least_saving));
  }
  return best;
}

}  // namespace streampool::trace
