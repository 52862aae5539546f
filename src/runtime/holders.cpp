#include "src/runtime/holders.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <utility>

#include "pool/graph/table.hpp"
#include "streampool/adapter_support.hpp"

namespace streampool::detail {
namespace {

using engine::CallSiteId;
using engine::Extent;
using engine::HeapSnapshot;
using Item = HeapSnapshot::Item;

bool is_live(const Item& item) { return item.state == HeapSnapshot::State::kLive; }

/// How much of each of a pool's pages is free, and how many live blocks it has.
class PageUse {
 public:
  PageUse(std::vector<Extent> pages, std::span<const Item> items)
      : pages_(std::move(pages)), uses_(pages_.size()) {
    for (const Item& item : items) {
      for_each_page(item, [&](std::size_t page, std::size_t bytes) {
        is_live(item) ? ++uses_[page].live_blocks : uses_[page].free_bytes += bytes;
      });
    }
  }

  /// A live block's share of the free memory in its pages.
  [[nodiscard]] double kept_by(const Item& item) const {
    double bytes = 0;
    for_each_page(item, [&](std::size_t page, std::size_t /*bytes*/) {
      bytes += static_cast<double>(uses_[page].free_bytes) /
               static_cast<double>(uses_[page].live_blocks);
    });
    return bytes;
  }

 private:
  struct Use {
    std::size_t free_bytes = 0;
    std::size_t live_blocks = 0;
  };

  /// Gives each page's index, and the item's bytes in it.
  template <typename Visit>
  void for_each_page(const Item& item, Visit visit) const {
    for (const Extent part : item.pieces.empty() ? std::span(&item.extent, 1) : item.pieces) {
      for (auto page = std::ranges::upper_bound(pages_, part.address, {}, &Extent::end);
           page != pages_.end() && page->address < part.end(); ++page) {
        visit(static_cast<std::size_t>(page - pages_.begin()),
              std::min(page->end(), part.end()) - std::max(page->address, part.address));
      }
    }
  }

  std::vector<Extent> pages_;
  std::vector<Use> uses_;
};

class Tally {
 public:
  void add(engine::Pool& pool) {
    const HeapSnapshot snapshot = pool.snapshot();
    const PageUse use(pool.core().mapper().pages(), snapshot.items);
    for (const Item& item : snapshot.items) {
      if (!is_live(item)) continue;
      if (!pool.graphs().holds(item.extent.address) && item.tag != kWithheldTag) {
        count(sites_[item.call_site], item.extent.size);
      }
      if (const double kept = use.kept_by(item); kept != 0) {
        auto& [total, kept_bytes] = keepers_[{item.call_site, item.tag}];
        count(total, item.extent.size);
        kept_bytes += kept;
      }
    }
    pool.graphs().for_each_block(
        [&](Extent block, CallSiteId site) { count(sites_[site], block.size); });
  }

  [[nodiscard]] Holders rank() const {
    Holders holders;
    for (const auto& [site, total] : sites_) {
      holders.sites.push_back({site, total.bytes, total.blocks});
    }
    for (const auto& [name, keepers] : keepers_) {
      const auto& [total, kept_bytes] = keepers;
      holders.keepers.push_back({{name.first, total.bytes, total.blocks},
                                 name.second,
                                 static_cast<std::size_t>(std::llround(kept_bytes))});
    }
    std::ranges::stable_sort(holders.sites, std::greater(), &SiteTotal::bytes);
    std::ranges::stable_sort(holders.keepers, std::greater(), &PageKeepers::kept_bytes);
    return holders;
  }

 private:
  static void count(SiteTotal& total, std::size_t bytes) {
    total.bytes += bytes;
    ++total.blocks;
  }

  std::map<CallSiteId, SiteTotal> sites_;
  std::map<std::pair<CallSiteId, std::string>, std::pair<SiteTotal, double>> keepers_;
};

}  // namespace

Holders find_holders(std::span<engine::Pool* const> pools) {
  Tally tally;
  for (engine::Pool* const pool : pools) tally.add(*pool);
  return tally.rank();
}

}  // namespace streampool::detail
