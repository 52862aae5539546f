#include <fmt/core.h>

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "src/backend/traits.hpp"
#include "src/base/format_bytes.hpp"
#include "src/cli/commands.hpp"
#include "src/cli/json.hpp"
#include "src/cli/trace_input.hpp"
#include "src/trace/measure.hpp"
#include "src/trace/replay_pool.hpp"

namespace streampool::cli {
namespace {

struct Report {
  std::string trace_path;
  Device device;
  std::size_t ops = 0;
  std::size_t queues = 0;
  std::uint64_t peak_live_bytes = 0;
  trace::Measurement figures;

  [[nodiscard]] bool simulated() const { return detail::traits_of(device.backend()).is_simulated; }
};

Report measure(const ReplayOptions& options) {
  // Before the trace, which may be long: a bad backend or knob is refused at once.
  const Device device(chosen_or_usual(options.backend));
  trace::check_conf(options.conf);
  trace::Trace trace = load_trace(options.trace_path);
  const Pool pool = trace::make_replay_pool(trace, device, options.conf);
  return {.trace_path = options.trace_path,
          .device = device,
          .ops = trace.operations.size(),
          .queues = trace.queue_count,
          .peak_live_bytes = trace.peak_live_bytes,
          .figures = trace::measure(trace, pool)};
}

Json to_json(const Report& report) {
  return {
      {"trace", report.trace_path},
      {"backend", to_string(report.device.backend())},
      {"device_name", report.device.name()},
      {"simulated", report.simulated()},
      {"ops", report.ops},
      {"queues", report.queues},
      {"peak_live_bytes", report.peak_live_bytes},
      {"peak_reserved_bytes", report.figures.peak_reserved_bytes},
      {"first_pass_ms", report.figures.times.first_pass_ms},
      {"warm_ns_per_op", report.figures.times.warm_ns_per_op},
      {"warm_driver_calls", report.figures.warm_driver_calls},
  };
}

void print_text(const Report& report) {
  const auto print = [](std::string_view label, std::string_view value) {
    fmt::print("{:<19}{}\n", label, value);
  };
  const auto print_measured = [&](std::string_view label, const std::string& value) {
    print(label, report.simulated() ? value + " (simulated)" : value);
  };
  std::string reserved = format_bytes(report.figures.peak_reserved_bytes);
  if (report.peak_live_bytes != 0) {
    reserved +=
        fmt::format(", {:.3f} times live", static_cast<double>(report.figures.peak_reserved_bytes) /
                                               static_cast<double>(report.peak_live_bytes));
  }

  print("trace", report.trace_path);
  print("backend", fmt::format("{}: {}", to_string(report.device.backend()), report.device.name()));
  print("operations", std::to_string(report.ops));
  print("queues", std::to_string(report.queues));
  print("peak live", format_bytes(report.peak_live_bytes));
  print_measured("peak reserved", reserved);
  print_measured("first pass", fmt::format("{:.2f} ms", report.figures.times.first_pass_ms));
  print_measured("warm operation", fmt::format("{:.1f} ns", report.figures.times.warm_ns_per_op));
  print_measured("warm driver calls", std::to_string(report.figures.warm_driver_calls));
}

}  // namespace

void run_replay(const ReplayOptions& options) {
  const Report report = measure(options);
  options.json ? print_json(to_json(report)) : print_text(report);
}

}  // namespace streampool::cli
