#include "src/report/patches.hpp"

#include <algorithm>

namespace streampool::report {
namespace {

struct Part {
  std::uintptr_t address = 0;
  std::size_t size = 0;
  const BlockInfo* block = nullptr;
};

std::vector<Part> parts_by_address(const std::vector<BlockInfo>& blocks) {
  std::vector<Part> parts;
  parts.reserve(blocks.size());
  for (const BlockInfo& block : blocks) {
    if (block.pieces.empty()) {
      parts.push_back({reinterpret_cast<std::uintptr_t>(block.address), block.size, &block});
    }
    for (const BlockInfo::Piece& piece : block.pieces) {
      parts.push_back({reinterpret_cast<std::uintptr_t>(piece.address), piece.size, &block});
    }
  }
  std::ranges::sort(parts, {}, &Part::address);
  return parts;
}

void add(Patch& patch, const Part& part) {
  switch (part.block->state) {
    case BlockState::live:
      if (patch.live == 0) patch.tag = part.block->tag;
      if (patch.tag != part.block->tag) patch.tag = {};
      patch.live += part.size;
      break;
    case BlockState::pending:
      patch.pending += part.size;
      break;
    case BlockState::cached:
      patch.cached += part.size;
      break;
  }
}

}  // namespace

std::vector<Patch> to_patches(const std::vector<BlockInfo>& blocks, std::size_t cells) {
  const std::vector<Part> parts = parts_by_address(blocks);
  std::size_t total = 0;
  for (const Part& part : parts) total += part.size;
  const std::size_t cell = (total / cells) + 1;

  std::vector<Patch> patches;
  for (const Part& part : parts) {
    if (part.size < cell && !patches.empty() && patches.back().size() < cell) {
      ++patches.back().parts;
      patches.back().block = nullptr;
    } else {
      const std::size_t offset = patches.empty() ? 0 : patches.back().end();
      patches.push_back({.address = part.address, .offset = offset, .block = part.block});
    }
    add(patches.back(), part);
  }
  return patches;
}

}  // namespace streampool::report
