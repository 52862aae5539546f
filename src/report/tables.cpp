// The heap by tag, by bucket and by queue.
#include <algorithm>
#include <bit>
#include <map>
#include <unordered_map>

#include "src/report/html.hpp"
#include "src/report/sections.hpp"

namespace streampool::report {
namespace {

/// A longer table of buckets or queues starts folded.
constexpr std::size_t kOpenRows = 32;

struct Row {
  std::string name;
  Counts at_peak;
  Counts in_all;
};

std::string bar(const Counts& counts, std::size_t full) {
  const std::pair<std::string_view, std::size_t> parts[] = {{"live", counts.allocated_bytes},
                                                            {"pending", counts.pending_bytes},
                                                            {"cached", counts.cached_bytes}};
  std::string html = R"(<td class="bar"><svg aria-hidden="true">)";
  std::size_t before = 0;
  for (const auto& [kind, bytes] : parts) {
    if (bytes == 0) continue;
    append(html, R"(<rect class="{}" x="{:.2f}%" width="{:.2f}%" height="100%"/>)", kind,
           percent(before, full), percent(bytes, full));
    before += bytes;
  }
  return html + "</svg></td>";
}

std::string bytes_cell(std::size_t bytes) {
  return bytes == 0 ? R"(<td class="none">–</td>)"
                    : fmt::format("<td>{}</td>", format_bytes(bytes));
}

std::string table(const Run& run, std::string_view id, std::string_view heading,
                  const std::vector<Row>& rows) {
  std::size_t full = 0;
  std::uint64_t most_allocations = 0;
  for (const Row& row : rows) {
    full = std::max(full, row.at_peak.reserved_bytes);
    most_allocations = std::max(most_allocations, row.in_all.allocations);
  }
  std::string html = fmt::format(
      R"(<div class="scroll"><table id="{}"><thead><tr class="groups"><td></td>)"
      R"(<th colspan="4"><span>{}</span></th><th colspan="3"><span>In the whole run</span></th>)"
      R"(</tr><tr><th>{}</th><td class="bar"></td><th>Live</th><th>Pending</th><th>Cached</th>)"
      R"(<td class="bar count"></td><th>Allocations</th>)"
      R"(<th title="Allocations from a queue's own cache">Hits</th></tr></thead><tbody>)",
      id, run.has_run_out() ? "When memory ran out" : "At the peak", heading);
  for (const auto& [name, at_peak, in_all] : rows) {
    append(html, "<tr><th>{}</th>{}{}{}{}", name, bar(at_peak, full),
           bytes_cell(at_peak.allocated_bytes), bytes_cell(at_peak.pending_bytes),
           bytes_cell(at_peak.cached_bytes));
    append(html,
           R"(<td class="bar count"><svg aria-hidden="true"><rect width="{:.2f}%" height="100%"/>)"
           "</svg></td><td>{}</td>",
           percent(in_all.allocations, most_allocations), format_count(in_all.allocations));
    if (in_all.allocations == 0) {
      html += "<td class=\"none\">–</td></tr>\n";
    } else {
      append(html, "<td>{:.0f}%</td></tr>\n", percent(in_all.hits, in_all.allocations));
    }
  }
  return html + "</tbody></table></div>";
}

std::string folded(std::string_view summary, std::string_view html) {
  return fmt::format("<details><summary>{}</summary>{}</details>", summary, html);
}

void add(Counts& sum, const Counts& counts) {
  sum.allocated_bytes += counts.allocated_bytes;
  sum.pending_bytes += counts.pending_bytes;
  sum.cached_bytes += counts.cached_bytes;
  sum.reserved_bytes += counts.reserved_bytes;
  sum.allocations += counts.allocations;
  sum.hits += counts.hits;
}

/// In the order of their keys, without those that show nothing.
std::vector<Row> used_rows(const auto& rows_by_key) {
  std::vector<Row> rows;
  for (const auto& [key, row] : rows_by_key) {
    if (row.at_peak.reserved_bytes != 0 || row.in_all.allocations != 0) rows.push_back(row);
  }
  return rows;
}

/// Sums the buckets that `top_of` gives the same size.
std::vector<Row> bucket_rows(const Run& run, std::size_t (*top_of)(std::size_t)) {
  std::map<std::size_t, Row> by_top;
  for (const BucketStats& bucket : run.heap.buckets)
    add(by_top[top_of(bucket.size)].at_peak, bucket);
  for (const BucketStats& bucket : run.last.buckets)
    add(by_top[top_of(bucket.size)].in_all, bucket);
  for (auto& [top, row] : by_top) row.name = format_round_bytes(top);
  return used_rows(by_top);
}

}  // namespace

std::vector<TagTotal> rank_tags(const Snapshot& heap) {
  std::unordered_map<std::string_view, TagTotal> by_tag;
  for (const BlockInfo& block : heap.blocks) {
    if (block.state != BlockState::live || block.tag.empty()) continue;
    TagTotal& total = by_tag.try_emplace(block.tag, TagTotal{block.tag}).first->second;
    total.bytes += block.size;
    ++total.blocks;
  }
  std::vector<TagTotal> tags;
  tags.reserve(by_tag.size());
  for (const auto& [tag, total] : by_tag) tags.push_back(total);
  std::ranges::sort(tags, [](const TagTotal& left, const TagTotal& right) {
    return left.bytes != right.bytes ? left.bytes > right.bytes : left.tag < right.tag;
  });
  return tags;
}

std::string share_table(const Run& run, std::string_view id, std::string_view heading,
                        const std::vector<Share>& shares) {
  std::string html = fmt::format(
      R"(<table id="{}"><thead><tr><th>{}</th><td class="bar"></td><th>Live</th><th>Share</th>)"
      "<th>Blocks</th></tr></thead><tbody>",
      id, heading);
  const std::size_t full = std::ranges::max_element(shares, {}, &Share::bytes)->bytes;
  for (const auto& [kind, name, bytes, blocks] : shares) {
    if (blocks == 0) continue;
    append(html, "<tr class=\"{}\"><th>{}</th>{}{}<td>{:.1f}%</td><td>{}</td></tr>\n", kind, name,
           bar({.allocated_bytes = bytes}, full), bytes_cell(bytes),
           percent(bytes, run.heap.stats.allocated_bytes), format_count(blocks));
  }
  return html + "</tbody></table>";
}

std::string tag_section(const Run& run, const std::vector<TagTotal>& tags) {
  if (tags.empty()) return {};
  const std::size_t listed = std::min(tags.size(), kListedTags);
  std::vector<Share> shares;
  Share others{"rest", format_count(tags.size() - listed, "other tag")};
  for (std::size_t rank = 0; rank < tags.size(); ++rank) {
    const auto& [tag, bytes, blocks] = tags[rank];
    if (rank < listed) {
      shares.push_back({fmt::format("tag{}", rank), escape(tag), bytes, blocks});
    } else {
      others.bytes += bytes;
      others.blocks += blocks;
    }
  }
  Share untagged{"rest", "no tag"};
  for (const BlockInfo& block : run.heap.blocks) {
    if (block.state != BlockState::live || !block.tag.empty()) continue;
    untagged.bytes += block.size;
    ++untagged.blocks;
  }
  shares.insert(shares.end(), {others, untagged});
  return fmt::format("<section><h2>The largest tags</h2>{}</section>\n",
                     share_table(run, "tags", "Tag", shares));
}

std::string bucket_section(const Run& run) {
  const std::vector<Row> rows = bucket_rows(run, [](std::size_t size) { return size; });
  if (rows.empty()) return {};
  const std::vector<Row> coarse = bucket_rows(run, std::bit_ceil<std::size_t>);
  std::string html = "<section><h2>By bucket</h2>";
  const std::string whole = table(run, "buckets", "Up to", rows);
  if (rows.size() <= kOpenRows) {
    html += whole;
  } else {
    html += table(run, "doublings", "Up to", coarse);
    html += folded("All " + format_count(rows.size(), "bucket"), whole);
  }
  return html + "</section>\n";
}

std::string queue_section(const Run& run) {
  // Synchronous calls have no label, and come last.
  std::map<std::pair<bool, std::uint64_t>, Row> by_label;
  const auto row_of = [&](const QueueStats& queue) -> Row& {
    const auto label = queue.native ? run.queue_labels.find(*queue.native) : run.queue_labels.end();
    const bool is_host = label == run.queue_labels.end();
    Row& row = by_label[{is_host, is_host ? 0 : label->second}];
    row.name = is_host ? "host" : std::to_string(label->second);
    return row;
  };
  for (const QueueStats& queue : run.heap.queues) add(row_of(queue).at_peak, queue);
  for (const QueueStats& queue : run.last.queues) add(row_of(queue).in_all, queue);
  const std::vector<Row> rows = used_rows(by_label);
  if (rows.empty()) return {};

  const std::string whole = table(run, "queues", "Queue", rows);
  return fmt::format(
      "<section><h2>By queue</h2>{}<p class=\"note\">A queue counts the blocks that it allocated, "
      "the memory that awaits it, and its own cache.</p></section>\n",
      rows.size() <= kOpenRows ? whole : folded(format_count(rows.size(), "queue"), whole));
}

}  // namespace streampool::report
