// Whose memory it is: the lines that hold it, and the request for which it ran out.
#include <algorithm>
#include <span>

#include "src/report/html.hpp"
#include "src/report/sections.hpp"
#include "streampool/call_sites.hpp"

namespace streampool::report {
namespace {

using detail::PageKeepers;
using detail::SiteTotal;

constexpr std::size_t kListedKeepers = 5;

std::string_view without_folders(std::string_view place) {
  return place.substr(place.find_last_of('/') + 1);
}

/// The file's name and the line stand out, then come the folders and the code.
std::string describe(std::string_view place, std::string_view source) {
  const std::string_view name = without_folders(place);
  std::string html = fmt::format(R"(<span class="place">{}<b>{}</b></span>)",
                                 escape(place.substr(0, place.size() - name.size())), escape(name));
  if (!source.empty()) append(html, R"(<code class="source">{}</code>)", escape(source));
  return html;
}

std::string describe(CallSiteId site) {
  const auto [place, source] = call_site(site);
  return describe(place, source);
}

std::vector<SiteTotal> known_sites(const Run& run) {
  std::vector<SiteTotal> sites = run.holders.sites;
  std::erase_if(sites, [](const SiteTotal& total) { return total.site == no_call_site; });
  return sites;
}

std::string largest_holder(const Run& run) {
  const std::vector<SiteTotal> sites = known_sites(run);
  if (sites.empty()) return {};
  const SiteTotal& top = sites.front();
  return fmt::format(
      R"(<div id="largest_holder">{}<p>This line holds <b>{}</b> in {}, which is {:.0f}% of the )"
      "live memory.</p></div>",
      describe(top.site), format_bytes(top.bytes), format_count(top.blocks, "block"),
      percent(top.bytes, run.heap.stats.allocated_bytes));
}

std::string recorded_failure(const Run& run, const trace::FailedRequest& failure) {
  std::string html = fmt::format(
      R"(<div id="failed_request"><p>The run asked for <data value="{}"><b>{}</b></data> with {} )"
      "live, and {}.",
      failure.bytes, format_bytes(failure.bytes), format_bytes(failure.live_bytes),
      failure.describe_need());
  if (run.failure_count > 1) {
    append(html, " This is the last of {} that failed.",
           format_count(run.failure_count, "request"));
  }
  if (failure.site.place.empty()) return html + "</p></div>";
  return html + " The request came from:</p>" + describe(failure.site.place, failure.site.source) +
         "</div>";
}

}  // namespace

std::string_view short_name(CallSiteId site) { return without_folders(call_site(site).place); }

std::vector<std::string_view> listed_site_names(const Run& run) {
  std::vector<std::string_view> names;
  for (const SiteTotal& total : known_sites(run)) {
    if (names.size() < kListedSites) names.push_back(short_name(total.site));
  }
  return names;
}

std::string out_of_memory_notice(const Run& run) {
  if (!run.has_run_out()) return {};
  return fmt::format(
      R"(<aside id="out_of_memory"><h2>Out of memory at operation {}</h2>{}{}</aside>)",
      format_count(run.heap_operation + 1), largest_holder(run),
      run.failure ? recorded_failure(run, *run.failure)
                  : "<pre>" + escape(run.out_of_memory.value_or("")) + "</pre>");
}

std::string site_section(const Run& run) {
  const std::vector<SiteTotal> sites = known_sites(run);
  if (sites.empty()) return {};
  const std::size_t listed = std::min(sites.size(), kListedSites);
  std::vector<Share> shares;
  shares.reserve(listed);
  for (std::size_t rank = 0; rank < listed; ++rank) {
    shares.push_back({fmt::format("tag{}", kListedTags + rank), describe(sites[rank].site),
                      sites[rank].bytes, sites[rank].blocks});
  }
  Share others{"rest", format_count(sites.size() - listed, "other line")};
  for (const SiteTotal& total : std::span(sites).subspan(listed)) {
    others.bytes += total.bytes;
    others.blocks += total.blocks;
  }
  shares.push_back(others);
  for (const SiteTotal& total : run.holders.sites) {
    if (total.site == no_call_site) {
      shares.push_back({"rest", "no known line", total.bytes, total.blocks});
    }
  }
  return fmt::format("<section><h2>The lines that hold the most {}</h2>{}</section>\n",
                     run.has_run_out() ? "when memory ran out" : "at the peak",
                     share_table(run, "sites", "Line", shares));
}

std::string keeper_section(const Run& run) {
  const std::span all(run.holders.keepers);
  const auto is_named = [](const PageKeepers& keepers) {
    return keepers.site != no_call_site || !keepers.tag.empty();
  };
  if (std::ranges::none_of(all, is_named)) return {};
  std::string html =
      R"(<section><h2>Blocks that keep pages from going back</h2><table id="keepers"><thead><tr>)"
      "<th>From</th><th>Free around them</th><th>Live</th><th>Blocks</th></tr></thead><tbody>";
  for (const PageKeepers& keepers : all.first(std::min(all.size(), kListedKeepers))) {
    std::string name = keepers.site != no_call_site ? describe(keepers.site) : "";
    if (!keepers.tag.empty()) append(name, R"(<span class="tag">{}</span>)", escape(keepers.tag));
    append(html, "<tr{}><th>{}</th><td>{}</td><td>{}</td><td>{}</td></tr>\n",
           is_named(keepers) ? "" : R"( class="rest")",
           is_named(keepers) ? name : "no known line or tag", format_bytes(keepers.kept_bytes),
           format_bytes(keepers.bytes), format_count(keepers.blocks));
  }
  return html +
         "</tbody></table><p class=\"note\">A page goes back only once all of it is free. In the "
         "heap above, each page's free memory is shared evenly among its live "
         "blocks.</p></section>\n";
}

}  // namespace streampool::report
