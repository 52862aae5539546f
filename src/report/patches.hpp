// A heap, reduced to what a picture can show.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "streampool/statistics.hpp"

namespace streampool::report {

/// One block, one piece of a stitched block, or neighbours that are each too small to see.
struct Patch {
  std::uintptr_t address = 0;  ///< Of the first.
  std::size_t offset = 0;      ///< The bytes in all patches before it.
  std::size_t live = 0;
  std::size_t pending = 0;
  std::size_t cached = 0;
  std::size_t parts = 1;
  const BlockInfo* block = nullptr;  ///< Null if there are several parts.
  std::string_view tag;              ///< Empty unless all live parts share it.

  [[nodiscard]] std::size_t size() const { return live + pending + cached; }
  [[nodiscard]] std::size_t end() const { return offset + size(); }
};

/// All of the blocks' memory in the order of its addresses, in at most 2 * `cells` + 1 patches.
std::vector<Patch> to_patches(const std::vector<BlockInfo>& blocks, std::size_t cells);

}  // namespace streampool::report
