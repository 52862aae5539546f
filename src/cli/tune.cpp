#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "src/base/errors.hpp"
#include "src/base/format_bytes.hpp"
#include "src/cli/commands.hpp"
#include "src/cli/json.hpp"
#include "src/cli/trace_input.hpp"
#include "src/config/values.hpp"
#include "src/trace/tuner.hpp"
#include "streampool/error.hpp"

namespace streampool::cli {
namespace {

using trace::format_estimate;
using trace::Trial;
using trace::Trials;
using trace::Tuning;
using trace::weighed_time;

trace::KnobValues parse_fixed_knobs(std::string_view conf) {
  trace::KnobValues fixed = trace::parse_placement_knobs(conf);
  if (fixed.contains("limit") || fixed.contains("initial_size")) {
    detail::reject_argument(
        "tune cannot hold limit or initial_size fixed; try them with replay --conf");
  }
  return fixed;
}

// The line to paste is the whole of STREAMPOOL_CONF, so its figures must rest on nothing else.
void ignore_environment() {
  for (const char* name : {"STREAMPOOL_CONF", "STREAMPOOL_CONF_FILE"}) {
    const char* const value = std::getenv(name);
    if (value != nullptr && *value != '\0') {
      fmt::print(stderr, "tune: {} is ignored; --conf holds knobs fixed\n", name);
    }
    unsetenv(name);
  }
}

// A pool that was recorded without mapping may be unable to map: one of host memory, say.
void keep_mapping_off(const trace::Trace& trace, trace::KnobValues& fixed) {
  if (trace::parse_placement_knobs(trace.knobs)["mapping"] == "off" &&
      fixed.emplace("mapping", "off").second) {
    fmt::print(stderr, "tune: mapping stays off, as recorded; --conf mapping=on lifts that\n");
  }
}

std::optional<Tuning> search(Trials& trials) {
  using Clock = std::chrono::steady_clock;
  std::string_view shown_goal;
  Clock::time_point shown_at;
  return trace::tune(trials, [&](std::string_view goal) {
    if (goal == shown_goal && Clock::now() - shown_at < std::chrono::seconds(2)) return;
    fmt::print(stderr, "tune: {} ({} replays so far)\n", goal, trials.count());
    shown_goal = goal;
    shown_at = Clock::now();
  });
}

/// Of the requests that failed, the one that needed the most. Null if there is none.
const trace::FailedRequest* worst_failure(const Trials& trials) {
  const std::vector<trace::FailedRequest>& failures = trials.failures();
  const auto need = [](const trace::FailedRequest& one) { return one.live_bytes + one.bytes; };
  return failures.empty() ? nullptr : &*std::ranges::max_element(failures, {}, need);
}

std::string describe(const trace::FailedRequest& failure) {
  return fmt::format("a request for {}{} failed with {} live, and {}", format_bytes(failure.bytes),
                     failure.site.place.empty() ? "" : " at " + failure.site.place,
                     format_bytes(failure.live_bytes), failure.describe_need());
}

Json failure_as_json(const Trials& trials) {
  const trace::FailedRequest* const failure = worst_failure(trials);
  if (failure == nullptr) return {};
  const auto or_null = [](std::optional<std::uint64_t> bytes) {
    return bytes ? Json(*bytes) : Json();
  };
  return {{"failed_requests", trials.failures().size()},
          {"requested_bytes", failure->bytes},
          {"live_bytes", failure->live_bytes},
          {"room_bytes", or_null(failure->room)},
          {"shortfall_bytes", or_null(failure->shortfall())},
          {"place", failure->site.place.empty() ? Json() : Json(failure->site.place)}};
}

Json to_json(const Trial& trial) {
  const trace::Measurement& figures = trial.figures;
  return {{"conf", trial.conf},
          {"peak_reserved_bytes", figures.peak_reserved_bytes},
          {"driver_calls", figures.of_all_passes().calls},
          {"warm_driver_calls", figures.of_warm_passes().calls},
          {"waits", figures.waits},
          {"first_pass_driver_calls", figures.passes.front().calls},
          {"first_pass_estimated_driver_ms", trace::to_ms(figures.passes.front().estimated_time)},
          {"hundred_passes_estimated_driver_ms", trace::to_ms(weighed_time(trial))},
          {"driver_calls_die_down", to_string(figures.dying_down())}};
}

void print_as_json(const std::string& path, const Trials& trials, const Tuning& tuning) {
  Json trade = Json::array();
  for (const Trial& trial : tuning.trade) trade.push_back(to_json(trial));
  print_json({
      {"trace", path},
      {"simulated", true},
      {"sim_memory_bytes", trials.memory_bytes()},
      {"replays", trials.count()},
      {"peak_live_bytes", trials.trace().peak_live_bytes},
      {"out_of_memory", failure_as_json(trials)},
      {"smallest_limit_bytes", tuning.smallest_limit},
      {"recommended", to_json(tuning.recommended)},
      {"smallest", to_json(tuning.smallest)},
      {"untuned", tuning.untuned ? to_json(*tuning.untuned) : Json()},
      {"trade", std::move(trade)},
  });
}

/// Such as "8M more memory, and 1.20 s less driver time".
std::string describe_trade(const Trial& chosen, const Trial& other) {
  const std::size_t bytes = chosen.figures.peak_reserved_bytes;
  const std::size_t other_bytes = other.figures.peak_reserved_bytes;
  const std::chrono::nanoseconds more_time = weighed_time(chosen) - weighed_time(other);
  std::string memory = "the same";
  if (bytes > other_bytes) memory = config::format_size(bytes - other_bytes) + " more";
  if (bytes < other_bytes) memory = config::format_size(other_bytes - bytes) + " less";
  std::string time = "the same";
  if (more_time.count() > 0) time = format_estimate(more_time) + " more";
  if (more_time.count() < 0) time = format_estimate(-more_time) + " less";
  return fmt::format("{} memory, and {} driver time", memory, time);
}

void print_recommendation(const Tuning& tuning) {
  const Trial& chosen = tuning.recommended;
  fmt::print(
      "\nTimes are the driver's, as estimated for an H100. In {} passes, that setting takes:\n",
      trace::kWeighedPasses);
  fmt::print("  against the smallest limit  {}\n", describe_trade(chosen, tuning.smallest));
  if (tuning.untuned) {
    fmt::print("  against the untuned pool    {}\n", describe_trade(chosen, *tuning.untuned));
  }
  fmt::print("\nSTREAMPOOL_CONF='{}'\n", chosen.conf);
}

void print_need(const trace::FailedRequest& failure, const Tuning& tuning) {
  if (failure.room && tuning.smallest_limit > *failure.room) {
    fmt::print("needed          {} more than the run had (simulated)\n",
               format_bytes(tuning.smallest_limit - *failure.room));
  }
  fmt::print(
      "\nThe run did not fit. These settings get it past that request. If it ended there, what it\n"
      "would have asked for next is not in the trace, so record it again with more room.\n");
}

void print_text(const std::string& path, const Trials& trials, const Tuning& tuning) {
  const std::uint64_t live = trials.trace().peak_live_bytes;
  const auto times_live = [live](std::size_t bytes) {
    return live == 0
               ? "-"
               : fmt::format("{:.3f}", static_cast<double>(bytes) / static_cast<double>(live));
  };
  const auto print_table = [&](std::string_view title, std::span<const Trial> rows) {
    constexpr std::string_view kRow =
        "{:>13}  {:>10}  {:>11}  {:>10}  {:<13}  {:>10}  {:>10}  {:>6}  {}\n";
    fmt::print("\n{} (simulated):\n", title);
    fmt::print(kRow, "peak reserved", "times live", "first calls", "warm calls", "die down",
               "first pass", fmt::format("{} passes", trace::kWeighedPasses), "waits", "knobs");
    for (const Trial& row : rows) {
      const trace::Measurement& figures = row.figures;
      const trace::DriverCost first = figures.passes.front();
      fmt::print(kRow, config::format_size(figures.peak_reserved_bytes),
                 times_live(figures.peak_reserved_bytes), first.calls,
                 figures.of_warm_passes().calls, to_string(figures.dying_down()),
                 format_estimate(first.estimated_time), format_estimate(weighed_time(row)),
                 figures.waits, row.conf.empty() ? "(defaults)" : row.conf);
    }
  };

  fmt::print("trace           {}\n", path);
  fmt::print("device memory   {} (simulated)\n", format_bytes(trials.memory_bytes()));
  const trace::FailedRequest* const failure = worst_failure(trials);
  if (failure != nullptr) fmt::print("out of memory   {}\n", describe(*failure));
  fmt::print("peak live       {}{}\n", format_bytes(live),
             failure != nullptr ? ", with that request" : "");
  fmt::print("smallest limit  {}, {} times live (simulated)\n",
             config::format_size(tuning.smallest_limit), times_live(tuning.smallest_limit));
  if (failure != nullptr) print_need(*failure, tuning);
  if (tuning.untuned) print_table("Untuned", {&*tuning.untuned, 1});
  print_table("Footprint against driver time", tuning.trade);
  print_table("At the smallest limit", {&tuning.smallest, 1});
  print_table("Recommended", {&tuning.recommended, 1});
  print_recommendation(tuning);
}

}  // namespace

void run_tune(const Options& options) {
  trace::KnobValues fixed = parse_fixed_knobs(options.conf);
  const std::optional<std::size_t> memory = options.chosen_sim_memory();
  ignore_environment();
  trace::Trace trace = load_trace(options.trace_path);
  keep_mapping_off(trace, fixed);
  Trials trials(std::move(trace), std::move(fixed), memory);
  const std::optional<Tuning> tuning = search(trials);
  if (!tuning) {
    const trace::FailedRequest* const failure = worst_failure(trials);
    throw OutOfMemory(fmt::format(
        "out of memory: the trace, with {} live at its peak, fits the simulated device's {} under "
        "no setting that was tried{}",
        format_bytes(trials.trace().peak_live_bytes), format_bytes(trials.memory_bytes()),
        failure != nullptr ? "; in the traced run " + describe(*failure) : ""));
  }
  (options.json ? print_as_json : print_text)(options.trace_path, trials, *tuning);
}

}  // namespace streampool::cli
