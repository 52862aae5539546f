// The heap as rows of bytes, read like lines of text.
#include <algorithm>
#include <iterator>
#include <span>

#include "src/report/html.hpp"
#include "src/report/patches.hpp"
#include "src/report/sections.hpp"

namespace streampool::report {
namespace {

constexpr std::size_t kRows = 12;
constexpr std::size_t kCellsInRow = 200;
constexpr int kRowHeight = 20;
constexpr int kRowPitch = 22;
/// These bound the page's size, whatever the tags are.
constexpr std::size_t kTooltipTagLength = 80;
constexpr std::size_t kLabelLength = 40;
constexpr double kLeastLabelledWidth = 6;
constexpr double kLeastLabelledWidthOnPhone = 14;

/// Those that the tables list, by the numbers of their classes. Unused numbers have empty ones.
using Names = std::span<const std::string_view>;

/// Where bytes lie in one row; across it, in percent.
struct Strip {
  double x = 0;
  double width = 0;
  int y = 0;
};

std::vector<Strip> to_strips(std::size_t begin, std::size_t end, std::size_t row_bytes) {
  std::vector<Strip> strips;
  while (begin < end) {
    const std::size_t within = begin % row_bytes;
    const std::size_t size = std::min(end - begin, row_bytes - within);
    strips.push_back({percent(within, row_bytes), percent(size, row_bytes),
                      static_cast<int>(begin / row_bytes) * kRowPitch});
    begin += size;
  }
  return strips;
}

bool is_stitched(const Patch& patch) {
  return patch.block != nullptr && !patch.block->pieces.empty() && patch.live != 0;
}

std::string describe(const Patch& patch) {
  std::string text = patch.tag.empty() ? "" : escape(patch.tag, kTooltipTagLength) + '\n';
  if (patch.block == nullptr)
    append(text, "{} small blocks and holes\n", format_count(patch.parts));
  if (patch.live != 0) append(text, "{} live\n", format_bytes(patch.live));
  if (patch.pending != 0) append(text, "{} pending\n", format_bytes(patch.pending));
  if (patch.cached != 0) append(text, "{} cached\n", format_bytes(patch.cached));
  if (is_stitched(patch)) {
    append(text, "of a stitched block of {} in {}\n", format_bytes(patch.block->size),
           format_count(patch.block->pieces.size(), "piece"));
  }
  return text + fmt::format("at {:#x}", patch.address);
}

/// A patch of several states is a stacked bar, with the live bytes at the bottom.
void draw(std::string& svg, const Patch& patch, const Strip& strip) {
  const std::pair<std::string_view, std::size_t> layers[] = {
      {"cached", patch.cached},
      {"pending", patch.pending},
      {is_stitched(patch) ? "stitched" : "live", patch.live}};
  double y = strip.y;
  for (const auto& [kind, bytes] : layers) {
    if (bytes == 0) continue;
    const double height = percent(bytes, patch.size()) * kRowHeight / 100;
    append(svg, R"(<rect class="{}" x="{:.4f}%" y="{:.4g}" width="{:.4f}%" height="{:.3g}"/>)",
           kind, strip.x, y, strip.width, height);
    y += height;
  }
}

std::string class_of(std::string_view tag, Names listed) {
  const auto found = std::ranges::find(listed, tag);
  return tag.empty() || found == listed.end() ? "" : fmt::format("tag{}", found - listed.begin());
}

std::string patch_shapes(std::span<const Patch> patches, std::size_t row_bytes, Names listed) {
  std::string svg;
  for (const Patch& patch : patches) {
    append(svg, R"(<g class="{}{}"><title>{}</title>)", class_of(patch.tag, listed),
           patch.block == nullptr ? " merged" : "", describe(patch));
    for (const Strip& strip : to_strips(patch.offset, patch.end(), row_bytes)) {
      draw(svg, patch, strip);
    }
    svg += "</g>\n";
  }
  return svg;
}

/// One for each run of patches that share a tag, in each row where it has room.
std::string labels(std::span<const Patch> patches, std::size_t row_bytes, Names listed) {
  std::string html;
  for (auto first = patches.begin(); first != patches.end();) {
    const auto end = std::find_if(first, patches.end(),
                                  [&](const Patch& patch) { return patch.tag != first->tag; });
    for (const Strip& strip : to_strips(first->offset, (end - 1)->end(), row_bytes)) {
      if (first->tag.empty() || strip.width < kLeastLabelledWidth) continue;
      append(
          html, R"(<span class="{}{}" style="left:{:.2f}%;top:{}px;max-width:{:.2f}%">{}</span>)",
          class_of(first->tag, listed), strip.width < kLeastLabelledWidthOnPhone ? " narrow" : "",
          strip.x, strip.y, strip.width, escape(first->tag, kLabelLength));
    }
    first = end;
  }
  return html;
}

std::string legend(const Snapshot& heap) {
  std::size_t stitched = 0;
  for (const BlockInfo& block : heap.blocks) {
    if (block.state == BlockState::live && !block.pieces.empty()) stitched += block.size;
  }
  const auto entry = [](std::string_view kind, std::string_view name, std::size_t bytes) {
    return legend_entry(kind, fmt::format("{} <b>{}</b>", name, format_bytes(bytes)));
  };
  return fmt::format(R"(<ul class="legend">{}{}{}{}</ul>)",
                     entry("live", "live", heap.stats.allocated_bytes),
                     stitched == 0 ? "" : entry("stitched", "of which stitched", stitched),
                     entry("pending", "pending", heap.stats.pending_bytes),
                     entry("cached", "cached", heap.stats.cached_bytes));
}

std::vector<std::string_view> listed_names(const Run& run, const std::vector<TagTotal>& tags) {
  std::vector<std::string_view> names(kListedTags);
  for (std::size_t rank = 0; rank < std::min(tags.size(), kListedTags); ++rank) {
    names[rank] = tags[rank].tag;
  }
  std::ranges::copy(listed_site_names(run), std::back_inserter(names));
  return names;
}

/// Empty if the trace has no sites.
std::vector<BlockInfo> with_sites_as_tags(const Run& run) {
  if (run.block_sites.empty()) return {};
  std::vector<BlockInfo> blocks = run.heap.blocks;
  for (std::size_t index = 0; index < blocks.size(); ++index) {
    if (blocks[index].tag.empty()) blocks[index].tag = short_name(run.block_sites[index]);
  }
  return blocks;
}

}  // namespace

std::string heap_section(const Run& run, const std::vector<TagTotal>& tags) {
  const std::vector<BlockInfo> named = with_sites_as_tags(run);
  const std::vector<Patch> patches =
      to_patches(named.empty() ? run.heap.blocks : named, kRows * kCellsInRow);
  if (patches.empty()) return {};
  const std::size_t total = patches.back().end();
  const std::size_t row_bytes = (total + kRows - 1) / kRows;
  const std::vector<std::string_view> listed = listed_names(run, tags);
  return fmt::format(
      R"(<section><h2>The heap {}</h2>{}<div id="heap"><svg height="{}" role="img" )"
      R"(aria-label="A map of the blocks, by address">{}</svg>{}</div>)"
      R"(<p class="note">The {} reserved after operation {}, in the order of their addresses, )"
      "{} to a row. Live sizes include rounding. Point at a block for its details.</p></section>\n",
      run.has_run_out() ? "when memory ran out" : "at its peak", legend(run.heap),
      kRows * kRowPitch, patch_shapes(patches, row_bytes, listed),
      labels(patches, row_bytes, listed), format_bytes(total), format_count(run.heap_operation),
      format_bytes(row_bytes));
}

}  // namespace streampool::report
