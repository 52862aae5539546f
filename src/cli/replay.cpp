#include <fmt/core.h>

#include <array>
#include <optional>
#include <span>
#include <string_view>

#include "src/backend/traits.hpp"
#include "src/base/errors.hpp"
#include "src/base/format_bytes.hpp"
#include "src/cli/commands.hpp"
#include "src/cli/json.hpp"
#include "src/cli/trace_input.hpp"
#include "src/config/parser.hpp"
#include "src/trace/measure.hpp"
#include "src/trace/replay_pool.hpp"
#include "src/trace/simulation.hpp"

namespace streampool::cli {
namespace {

using trace::DriverCost;
using trace::Measurement;
using trace::Trace;

std::string_view verdict_on(const Measurement& figures) {
  constexpr std::array kVerdicts{"yes, within the first pass", "only when the trace repeats",
                                 "no, they come back in every pass"};
  return kVerdicts.at(static_cast<std::size_t>(figures.dying_down()));
}

bool is_simulated(Backend backend) { return detail::traits_of(backend).is_simulated; }

Json calls_as_json(std::span<const DriverCost> costs) {
  Json calls = Json::array();
  for (const DriverCost& cost : costs) calls.push_back(cost.calls);
  return calls;
}

Json estimates_as_json(std::span<const DriverCost> costs) {
  Json estimates = Json::array();
  for (const DriverCost& cost : costs) estimates.push_back(trace::to_ms(cost.estimated_time));
  return estimates;
}

std::string calls_as_text(std::span<const DriverCost> costs) {
  std::string text;
  for (const DriverCost& cost : costs) {
    text += fmt::format("{}{}", text.empty() ? "" : ", ", cost.calls);
  }
  return text;
}

void print_as_json(const std::string& path, const Device& device, const Trace& trace,
                   const Measurement& figures) {
  const bool is_on_sim = is_simulated(device.backend());
  const auto on_sim = [&](const Json& value) { return is_on_sim ? value : Json(); };
  const DriverCost first = figures.passes.front();
  print_json({
      {"trace", path},
      {"backend", to_string(device.backend())},
      {"device_name", device.name()},
      {"simulated", is_on_sim},
      {"sim_memory_bytes", on_sim(device.memory_info().total_bytes)},
      {"ops", trace.operations.size()},
      {"queues", trace.queue_count},
      {"peak_live_bytes", trace.peak_live_bytes},
      {"peak_reserved_bytes", figures.peak_reserved_bytes},
      {"peak_overflow_bytes", figures.peak_overflow_bytes},
      {"first_pass_ms", figures.times.first_pass_ms},
      {"warm_ns_per_op", figures.times.warm_ns_per_op},
      {"warm_driver_calls", figures.of_warm_passes().calls},
      {"first_pass_driver_calls", first.calls},
      {"first_pass_estimated_driver_ms", on_sim(trace::to_ms(first.estimated_time))},
      {"driver_calls_by_quarter", calls_as_json(figures.quarters)},
      {"driver_calls_by_pass", calls_as_json(figures.passes)},
      {"estimated_driver_ms_by_pass", on_sim(estimates_as_json(figures.passes))},
      {"driver_calls_die_down", to_string(figures.dying_down())},
  });
}

void print_text(const std::string& path, const Device& device, const Trace& trace,
                const Measurement& figures) {
  const auto print = [](std::string_view label, const auto& value, std::string_view note = "") {
    fmt::print("{:<19}{}{}\n", label, value, note);
  };
  const bool is_on_sim = is_simulated(device.backend());
  const std::string_view note = is_on_sim ? " (simulated)" : "";
  std::string reserved = format_bytes(figures.peak_reserved_bytes);
  if (trace.peak_live_bytes != 0) {
    reserved +=
        fmt::format(", {:.3f} times live", static_cast<double>(figures.peak_reserved_bytes) /
                                               static_cast<double>(trace.peak_live_bytes));
  }

  print("trace", path);
  print("backend", fmt::format("{}: {}", to_string(device.backend()), device.name()));
  if (is_on_sim) print("device memory", format_bytes(device.memory_info().total_bytes), note);
  print("operations", trace.operations.size());
  print("queues", trace.queue_count);
  print("peak live", format_bytes(trace.peak_live_bytes));
  print("peak reserved", reserved, note);
  if (figures.peak_overflow_bytes != 0)
    print("peak overflow", format_bytes(figures.peak_overflow_bytes), note);
  print("first pass", fmt::format("{:.2f} ms", figures.times.first_pass_ms), note);
  print("warm operation", fmt::format("{:.1f} ns", figures.times.warm_ns_per_op), note);
  print("warm driver calls", figures.of_warm_passes().calls, note);
  print("first pass calls",
        fmt::format("{}; by quarter {}", figures.passes.front().calls,
                    calls_as_text(figures.quarters)),
        note);
  print("calls by pass", calls_as_text(figures.passes), note);
  if (is_on_sim) {
    print("driver time",
          fmt::format("{} in the first pass, {} in the last",
                      trace::format_estimate(figures.passes.front().estimated_time),
                      trace::format_estimate(figures.passes.back().estimated_time)),
          " (simulated: an estimate for an H100)");
  }
  print("calls die down", verdict_on(figures), note);
}

}  // namespace

void run_replay(const Options& options) {
  // Before the trace, which may be long: a bad backend or knob is refused at once.
  const Backend backend = options.backend_or_default();
  const bool is_on_sim = is_simulated(backend);
  if (options.sim_memory && !is_on_sim) detail::reject_argument("--sim-memory needs --backend sim");
  const std::optional<std::size_t> memory = is_on_sim ? options.chosen_sim_memory() : std::nullopt;
  const std::optional<Device> device = is_on_sim ? std::nullopt : std::optional(Device(backend));
  config::parse_settings(options.conf, {});

  Trace trace = load_trace(options.trace_path);
  const auto replay = [&](const Pool& pool) {
    const Measurement figures = trace::measure(trace, pool);
    (options.json ? print_as_json : print_text)(options.trace_path, pool.device(), trace, figures);
  };
  if (device) {
    replay(trace::make_replay_pool(trace, *device, options.conf));
  } else {
    trace::play_on_fitting_device(trace, memory, options.conf, replay);
  }
}

}  // namespace streampool::cli
