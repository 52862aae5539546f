// The parts of the page. Each gives HTML, which is empty if it has nothing to show.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "src/report/run.hpp"

namespace streampool::report {

struct TagTotal {
  std::string_view tag;
  std::size_t bytes = 0;
  std::size_t blocks = 0;
};

/// The tags of the live blocks, largest first. The map and the table know one by its place here.
std::vector<TagTotal> rank_tags(const Snapshot& heap);
inline constexpr std::size_t kListedTags = 10;

/// In the map, a block with no tag goes by its site's short name, and these rank after the tags.
std::vector<std::string_view> listed_site_names(const Run& run);
std::string_view short_name(CallSiteId site);
inline constexpr std::size_t kListedSites = 10;

/// A part of the live blocks.
struct Share {
  std::string kind;  ///< The row's class.
  std::string html;
  std::size_t bytes = 0;
  std::size_t blocks = 0;
};

/// It leaves out those with no block.
std::string share_table(const Run& run, std::string_view id, std::string_view heading,
                        const std::vector<Share>& shares);

std::string out_of_memory_notice(const Run& run);
std::string site_section(const Run& run);
std::string keeper_section(const Run& run);
std::string timeline_section(const Run& run);
std::string driver_section(const Run& run);
std::string heap_section(const Run& run, const std::vector<TagTotal>& tags);
std::string tag_section(const Run& run, const std::vector<TagTotal>& tags);
std::string bucket_section(const Run& run);
std::string queue_section(const Run& run);

}  // namespace streampool::report
