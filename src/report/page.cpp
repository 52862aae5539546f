#include "src/report/page.hpp"

#include <filesystem>

#include "src/report/html.hpp"
#include "src/report/sections.hpp"
#include "src/report/style.hpp"
#include "src/trace/driver_cost.hpp"

namespace streampool::report {
namespace {

std::string head(std::string_view name) {
  std::string html = fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{} · streampool report</title><style>{})",
                                 name, kStyle);
  // Pointing at a tag or a line dims the rest of the map. Variables spare a :has for each shape.
  for (std::size_t rank = 0; rank < kListedTags + kListedSites; ++rank) {
    append(html,
           "body:has(tr.tag{0}:hover) {{ --dim: .2; --tag{0}: 1 }}\n"
           "#heap .tag{0} {{ opacity: var(--tag{0}, var(--dim)) }}\n",
           rank);
  }
  return html + "</style></head>\n";
}

std::string header(std::string_view name, const Source& source, const Run& run) {
  std::string html = fmt::format(
      R"(<header><h1>{}</h1><p><span class="badge">simulated</span> One pass of )"
      R"(<data id="ops" value="{}">{}</data> on <data id="queue_count" value="{}">{}</data>)",
      name, run.operations, format_count(run.operations, "operation"), source.queues,
      format_count(source.queues, "queue"));
  append(html, R"( · a device of <data id="device_bytes" value="{}">{}</data>)", run.device_bytes,
         format_bytes(run.device_bytes));
  for (const auto& [origin, knobs] : source.knobs) {
    if (!knobs.empty()) append(html, " · {} <code>{}</code>", escape(origin), escape(knobs));
  }
  return html + "</p></header>\n";
}

std::string notices(const Source& source, const Run& run) {
  std::string html = out_of_memory_notice(run);
  for (const std::string& warning : source.warnings) {
    append(html, R"(<aside class="warning">{}</aside>)", escape(warning));
  }
  if (!run.has_run_out() && run.last.stats.peak_reserved_bytes + run.overflow.allocations == 0) {
    html += R"(<p id="empty">This trace allocates no memory.</p>)";
  }
  return html;
}

std::string figures(const Run& run) {
  const PoolStats& stats = run.last.stats;
  const std::uint64_t live = run.peak(&Column::live);
  const std::uint64_t pending = run.peak(&Column::pending);
  std::string html = R"(<dl class="figures">)";
  const auto add = [&](std::string_view id, std::string_view name, std::uint64_t value,
                       std::string_view shown, std::string_view remark) {
    append(html, R"(<div><dt>{}</dt><dd><data id="{}" value="{}">{}</data></dd><dd>{}</dd></div>)",
           name, id, value, shown, remark);
  };
  add("peak_live_bytes", "Peak live", live, format_bytes(live), "as requested");
  add("peak_reserved_bytes", "Peak reserved", stats.peak_reserved_bytes,
      format_bytes(stats.peak_reserved_bytes),
      live == 0 ? "from the driver"
                : fmt::format("{:.3f} times live", percent(stats.peak_reserved_bytes, live) / 100));
  if (run.overflow.allocations != 0) {
    add("peak_overflow_bytes", "Peak overflow", run.overflow.peak_reserved_bytes,
        format_bytes(run.overflow.peak_reserved_bytes),
        format_count(run.overflow.allocations, "block") + " in host memory");
  }
  if (run.queues_hold_work) {
    add("peak_pending_bytes", run.is_pending_sampled ? "Peak pending, at least" : "Peak pending",
        pending, format_bytes(pending), format_count(stats.waits, "wait") + " between queues");
  } else {
    add("allocations", "Allocations", stats.allocations, format_count(stats.allocations),
        fmt::format("{:.0f}% cache hits", percent(stats.hits, stats.allocations)));
  }
  add("driver_calls", "Driver calls", stats.driver_calls, format_count(stats.driver_calls),
      format_count(stats.stitches, "block") + " stitched");
  add("estimated_driver_ns", "Driver time", run.estimated_driver_time.count(),
      trace::format_estimate(run.estimated_driver_time), "estimated for an H100");
  return html + "</dl>\n";
}

}  // namespace

std::string to_page(const Source& source, const Run& run) {
  const std::string name = escape(std::filesystem::path(source.trace_path).filename().string());
  const std::vector<TagTotal> tags = rank_tags(run.heap);
  std::string html = head(name) + "<body>" + kPatterns + header(name, source, run);
  html += notices(source, run) + figures(run) + site_section(run) + timeline_section(run);
  html += heap_section(run, tags) + keeper_section(run);
  html += tag_section(run, tags) + driver_section(run) + queue_section(run) + bucket_section(run);
  append(html, "<footer>streampool report of <code>{}</code></footer></body></html>\n",
         escape(source.trace_path));
  return html;
}

}  // namespace streampool::report
