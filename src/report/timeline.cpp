// Bytes and driver time, by operation. Shapes stretch with the page, while text is placed in
// percent and keeps its size.
#include <algorithm>
#include <bit>
#include <chrono>

#include "src/report/html.hpp"
#include "src/report/sections.hpp"
#include "src/trace/driver_cost.hpp"

namespace streampool::report {
namespace {

using Series = std::uint64_t Column::*;

/// How the values of a plot are stepped and named.
struct Unit {
  std::uint64_t (*round_step)(std::uint64_t least);
  std::string (*label)(std::uint64_t value);
  /// The lines of a column's tooltip.
  std::string (*describe)(const Column& column, std::size_t start);
};

/// 1, 2, 5, 10 and so on.
std::uint64_t round_decimal(std::uint64_t least) {
  std::uint64_t step = 1;
  for (int turn = 0; step < least; ++turn) step = turn % 3 == 1 ? step / 2 * 5 : step * 2;
  return step;
}

std::string describe_bytes(const Column& column, std::size_t start) {
  const std::string heading = column.end == start + 1
                                  ? fmt::format("After operation {}", format_count(column.end))
                                  : fmt::format("Most in operations {} to {}",
                                                format_count(start + 1), format_count(column.end));
  return fmt::format("{}\nlive {}\npending {}\nreserved {}", heading, format_bytes(column.live),
                     format_bytes(column.pending), format_bytes(column.reserved));
}

std::string describe_driver(const Column& column, std::size_t /*start*/) {
  return fmt::format("Up to operation {}\n{}\nan estimated {}", format_count(column.end),
                     format_count(column.driver_calls, "call"),
                     trace::format_estimate(std::chrono::nanoseconds(column.estimated_driver_ns)));
}

std::string format_round_time(std::uint64_t nanoseconds) {
  const double milliseconds = trace::to_ms(std::chrono::nanoseconds(nanoseconds));
  return milliseconds < 1000 ? fmt::format("{} ms", milliseconds)
                             : fmt::format("{} s", milliseconds / 1000);
}

constexpr Unit kBytes{std::bit_ceil<std::uint64_t>, format_round_bytes, describe_bytes};
constexpr Unit kNanoseconds{round_decimal, format_round_time, describe_driver};

/// Of a plot whose shapes run from 0 to 100 both ways.
struct Scale {
  Unit unit;
  std::size_t operations = 0;
  std::uint64_t step = 0;
  std::uint64_t top = 0;

  Scale(Unit of_values, std::size_t operation_count, std::uint64_t peak, std::uint64_t most_steps)
      : unit(of_values),
        operations(operation_count),
        step(unit.round_step((peak / most_steps) + 1)),
        top(std::max(peak + (peak / 16), step)) {}

  [[nodiscard]] double x(std::size_t operation) const { return percent(operation, operations); }
  [[nodiscard]] double y(std::uint64_t value) const { return 100 - percent(value, top); }
};

/// A step line from the left edge to the right, without its first command letter.
std::string steps(const Run& run, const Scale& scale, Series series) {
  std::uint64_t level = run.columns.front().*series;
  std::string path = fmt::format("0 {:.2f}", scale.y(level));
  std::size_t start = 0;
  for (const Column& column : run.columns) {
    if (column.*series != level) {
      level = column.*series;
      append(path, "H{:.2f}V{:.2f}", scale.x(start), scale.y(level));
    }
    start = column.end;
  }
  return path + "H100";
}

std::string area(const Run& run, const Scale& scale, Series series, std::string_view kind) {
  return fmt::format(R"(<path class="{}" d="M0 100L{}V100Z"/>)", kind, steps(run, scale, series));
}

std::string line(const Run& run, const Scale& scale, Series series, std::string_view kind) {
  return fmt::format(R"(<path class="line {}" d="M{}"/>)", kind, steps(run, scale, series));
}

std::string tooltips(const Run& run, const Scale& scale) {
  std::string svg;
  std::size_t start = 0;
  for (const Column& column : run.columns) {
    append(svg,
           R"(<rect class="probe" x="{:.3f}" width="{:.3f}" height="100">)"
           "<title>{}</title></rect>\n",
           scale.x(start), scale.x(column.end - start), scale.unit.describe(column, start));
    start = column.end;
  }
  return svg;
}

std::string value_axis(const Scale& scale) {
  std::string svg;
  for (std::uint64_t value = 0; value <= scale.top; value += scale.step) {
    append(svg,
           R"(<line class="grid" x2="100%" y1="{0:.2f}%" y2="{0:.2f}%"/>)"
           R"(<text x="-8" y="{0:.2f}%" dy="4" text-anchor="end">{1}</text>)",
           scale.y(value), value == 0 ? "0" : scale.unit.label(value));
  }
  return svg;
}

std::string operation_axis(const Scale& scale) {
  constexpr std::size_t kMostSteps = 6;
  const std::size_t step = round_decimal((scale.operations + kMostSteps - 1) / kMostSteps);
  std::string svg;
  for (std::size_t operation = 0; operation <= scale.operations; operation += step) {
    const auto count = static_cast<double>(operation);
    const std::string label = operation >= 1'000'000 ? fmt::format("{}M", count / 1e6)
                              : operation >= 1000    ? fmt::format("{}k", count / 1e3)
                                                     : fmt::format("{}", operation);
    append(svg, R"(<text x="{:.2f}%" y="100%" dy="18" text-anchor="middle">{}</text>)",
           scale.x(operation), label);
  }
  return svg;
}

std::string heap_marker(const Run& run, const Scale& scale) {
  const double x = scale.x(run.heap_operation);
  return fmt::format(R"(<line class="marker" x1="{0:.2f}%" x2="{0:.2f}%" y1="-4" y2="100%"/>)"
                     R"(<text x="{0:.2f}%" y="-9" text-anchor="{1}">{2}</text>)",
                     x, x > 50 ? "end" : "start",
                     run.has_run_out() ? "out of memory" : "peak, mapped below");
}

std::string plot(std::string_view id, std::string_view description, const Scale& scale,
                 std::string_view shapes, std::string_view overlay) {
  return fmt::format(R"(<div class="plot" id="{}"><svg role="img" aria-label="{}">)"
                     R"(<svg viewBox="0 0 100 100" preserveAspectRatio="none">{}</svg>)"
                     "{}{}{}</svg></div>\n",
                     id, description, shapes, value_axis(scale), operation_axis(scale), overlay);
}

std::string driver_verdict(const Run& run) {
  if (run.has_run_out()) return {};
  const std::uint64_t calls = run.last.stats.driver_calls;
  const bool have_died_down = trace::die_down_within_pass(run.late_driver_calls, calls);
  return fmt::format(
      R"(<p class="note" id="dying_down"><b>{}</b> The second half of the trace makes {} of {}.{}</p>)",
      have_died_down ? "The calls die down." : "The calls do not die down.",
      format_count(run.late_driver_calls), format_count(calls),
      have_died_down ? ""
                     : " <code>streampool replay</code> shows whether they do when it repeats.");
}

}  // namespace

std::string timeline_section(const Run& run) {
  if (run.peak(&Column::reserved) == 0) return {};
  std::string html = R"(<section><h2>Memory over time</h2><ul class="legend">)";
  html += legend_entry("live", "live");
  if (run.columns.size() < run.operations_done()) html += legend_entry("swing", "briefly live");
  html += legend_entry("reserved", "reserved") + "</ul>";

  const Scale scale(kBytes, run.operations_done(), run.peak(&Column::reserved), 6);
  html += plot("timeline", "Live and reserved bytes, by operation", scale,
               area(run, scale, &Column::reserved, "reserved") +
                   area(run, scale, &Column::live, "swing") +
                   area(run, scale, &Column::least_live, "live") +
                   line(run, scale, &Column::live, "of-live") +
                   line(run, scale, &Column::reserved, "of-reserved") + tooltips(run, scale),
               heap_marker(run, scale));

  if (const std::uint64_t peak = run.peak(&Column::pending); peak != 0) {
    const Scale own_scale(kBytes, run.operations_done(), peak, 3);
    append(
        html, R"(<ul class="legend">{}</ul>)",
        legend_entry("pending", run.queues_hold_work
                                    ? "pending: free, behind work that the pool has not seen finish"
                                    : "pending: free, and not yet checked by the pool "
                                      "(this trace's queues hold no work)"));
    html += plot("pending", "Pending bytes, by operation", own_scale,
                 area(run, own_scale, &Column::pending, "pending") + tooltips(run, own_scale), "");
  }
  return html + "<p class=\"caption\">operations</p></section>\n";
}

std::string driver_section(const Run& run) {
  constexpr Series kTime = &Column::estimated_driver_ns;
  if (run.peak(kTime) == 0) return {};
  const Scale scale(kNanoseconds, run.operations_done(), run.peak(kTime), 4);
  return "<section><h2>Driver time so far, estimated for an H100</h2>" + driver_verdict(run) +
         plot("driver", "Estimated driver time so far, by operation", scale,
              line(run, scale, kTime, "of-driver") + tooltips(run, scale), "") +
         "<p class=\"caption\">operations</p></section>\n";
}

}  // namespace streampool::report
