// Bytes over time. Shapes stretch with the page, while text is placed in percent and keeps its
// size.
#include <algorithm>
#include <bit>

#include "src/report/html.hpp"
#include "src/report/sections.hpp"

namespace streampool::report {
namespace {

using Series = std::uint64_t Column::*;

/// Of a plot whose shapes run from 0 to 100 both ways.
struct Scale {
  std::size_t operations = 0;
  std::uint64_t step = 0;
  std::uint64_t top = 0;

  Scale(std::size_t operation_count, std::uint64_t peak, std::uint64_t most_steps)
      : operations(operation_count),
        step(std::bit_ceil((peak / most_steps) + 1)),
        top(std::max(peak + (peak / 16), step)) {}

  [[nodiscard]] double x(std::size_t operation) const { return percent(operation, operations); }
  [[nodiscard]] double y(std::uint64_t bytes) const { return 100 - percent(bytes, top); }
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
    const std::string heading =
        column.end == start + 1 ? fmt::format("After operation {}", format_count(column.end))
                                : fmt::format("Most in operations {} to {}",
                                              format_count(start + 1), format_count(column.end));
    append(svg,
           R"(<rect class="probe" x="{:.3f}" width="{:.3f}" height="100">)"
           "<title>{}\nlive {}\npending {}\nreserved {}</title></rect>\n",
           scale.x(start), scale.x(column.end - start), heading, format_bytes(column.live),
           format_bytes(column.pending), format_bytes(column.reserved));
    start = column.end;
  }
  return svg;
}

std::string byte_axis(const Scale& scale) {
  std::string svg;
  for (std::uint64_t bytes = 0; bytes <= scale.top; bytes += scale.step) {
    append(svg,
           R"(<line class="grid" x2="100%" y1="{0:.2f}%" y2="{0:.2f}%"/>)"
           R"(<text x="-8" y="{0:.2f}%" dy="4" text-anchor="end">{1}</text>)",
           scale.y(bytes), bytes == 0 ? "0" : format_round_bytes(bytes));
  }
  return svg;
}

std::string operation_axis(const Scale& scale) {
  constexpr std::size_t kMostSteps = 6;
  std::size_t step = 1;
  for (int turn = 0; step * kMostSteps < scale.operations; ++turn) {
    step = turn % 3 == 1 ? step / 2 * 5 : step * 2;  // 1, 2, 5, 10 and so on.
  }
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
                     run.out_of_memory ? "out of memory" : "peak, mapped below");
}

std::string plot(std::string_view id, std::string_view description, const Scale& scale,
                 std::string_view shapes, std::string_view overlay) {
  return fmt::format(R"(<div class="plot" id="{}"><svg role="img" aria-label="{}">)"
                     R"(<svg viewBox="0 0 100 100" preserveAspectRatio="none">{}</svg>)"
                     "{}{}{}</svg></div>\n",
                     id, description, shapes, byte_axis(scale), operation_axis(scale), overlay);
}

}  // namespace

std::string timeline_section(const Run& run) {
  if (run.peak(&Column::reserved) == 0) return {};
  std::string html = R"(<section><h2>Memory over time</h2><ul class="legend">)";
  html += legend_entry("live", "live");
  if (run.columns.size() < run.operations_done()) html += legend_entry("swing", "briefly live");
  html += legend_entry("reserved", "reserved") + "</ul>";

  const Scale scale(run.operations_done(), run.peak(&Column::reserved), 6);
  html += plot("timeline", "Live and reserved bytes, by operation", scale,
               area(run, scale, &Column::reserved, "reserved") +
                   area(run, scale, &Column::live, "swing") +
                   area(run, scale, &Column::least_live, "live") +
                   line(run, scale, &Column::live, "of-live") +
                   line(run, scale, &Column::reserved, "of-reserved") + tooltips(run, scale),
               heap_marker(run, scale));

  if (const std::uint64_t peak = run.peak(&Column::pending); peak != 0) {
    const Scale own_scale(run.operations_done(), peak, 3);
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

}  // namespace streampool::report
