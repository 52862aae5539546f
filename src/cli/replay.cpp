#include <fmt/core.h>

#include <string_view>

#include "src/backend/traits.hpp"
#include "src/base/format_bytes.hpp"
#include "src/cli/commands.hpp"
#include "src/cli/json.hpp"
#include "src/cli/trace_input.hpp"
#include "src/config/parser.hpp"
#include "src/trace/measure.hpp"
#include "src/trace/replay_pool.hpp"

namespace streampool::cli {
namespace {

using trace::Measurement;
using trace::Trace;

bool is_simulated(const Device& device) { return detail::traits_of(device.backend()).is_simulated; }

void print_as_json(const std::string& path, const Device& device, const Trace& trace,
                   const Measurement& figures) {
  print_json({
      {"trace", path},
      {"backend", to_string(device.backend())},
      {"device_name", device.name()},
      {"simulated", is_simulated(device)},
      {"ops", trace.operations.size()},
      {"queues", trace.queue_count},
      {"peak_live_bytes", trace.peak_live_bytes},
      {"peak_reserved_bytes", figures.peak_reserved_bytes},
      {"first_pass_ms", figures.times.first_pass_ms},
      {"warm_ns_per_op", figures.times.warm_ns_per_op},
      {"warm_driver_calls", figures.warm_driver_calls},
  });
}

void print_text(const std::string& path, const Device& device, const Trace& trace,
                const Measurement& figures) {
  const auto print = [](std::string_view label, const auto& value, std::string_view note = "") {
    fmt::print("{:<19}{}{}\n", label, value, note);
  };
  const std::string_view note = is_simulated(device) ? " (simulated)" : "";
  std::string reserved = format_bytes(figures.peak_reserved_bytes);
  if (trace.peak_live_bytes != 0) {
    reserved +=
        fmt::format(", {:.3f} times live", static_cast<double>(figures.peak_reserved_bytes) /
                                               static_cast<double>(trace.peak_live_bytes));
  }

  print("trace", path);
  print("backend", fmt::format("{}: {}", to_string(device.backend()), device.name()));
  print("operations", trace.operations.size());
  print("queues", trace.queue_count);
  print("peak live", format_bytes(trace.peak_live_bytes));
  print("peak reserved", reserved, note);
  print("first pass", fmt::format("{:.2f} ms", figures.times.first_pass_ms), note);
  print("warm operation", fmt::format("{:.1f} ns", figures.times.warm_ns_per_op), note);
  print("warm driver calls", figures.warm_driver_calls, note);
}

}  // namespace

void run_replay(const Options& options) {
  // Before the trace, which may be long: a bad backend or knob is refused at once.
  const Device device(options.backend_or_default());
  config::parse_settings(options.conf, {});
  Trace trace = load_trace(options.trace_path);
  const Measurement figures =
      trace::measure(trace, trace::make_replay_pool(trace, device, options.conf));
  (options.json ? print_as_json : print_text)(options.trace_path, device, trace, figures);
}

}  // namespace streampool::cli
