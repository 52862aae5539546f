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

std::string timeline_section(const Run& run);
std::string driver_section(const Run& run);
std::string heap_section(const Run& run, const std::vector<TagTotal>& tags);
std::string tag_section(const Run& run, const std::vector<TagTotal>& tags);
std::string bucket_section(const Run& run);
std::string queue_section(const Run& run);

}  // namespace streampool::report
