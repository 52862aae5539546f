// Whose memory it is: a pool's live blocks, summed by where they come from.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "pool/pool.hpp"

namespace streampool::detail {

/// The live blocks of one call site.
struct SiteTotal {
  engine::CallSiteId site = engine::kNoCallSite;
  std::size_t bytes = 0;
  std::size_t blocks = 0;
};

/// The live blocks of one call site and tag that lie in pages, or segments, with free memory.
struct PageKeepers : SiteTotal {
  std::string tag;
  /// That free memory, which cannot go back. A page's is shared evenly among its live blocks.
  std::size_t kept_bytes = 0;
};

struct Holders {
  /// The largest first. Blocks with no site count under kNoCallSite.
  std::vector<SiteTotal> sites;
  /// Those that keep the most come first.
  std::vector<PageKeepers> keepers;
};

/// It takes a snapshot of each pool. Of a graph's memory, the sites count only the live blocks.
Holders find_holders(std::span<engine::Pool* const> pools);

}  // namespace streampool::detail
