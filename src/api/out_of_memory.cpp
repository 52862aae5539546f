// The out-of-memory message: where the memory is, and what would help.
#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "pool/graph/table.hpp"
#include "src/api/allocation.hpp"
#include "src/base/errors.hpp"
#include "src/runtime/holders.hpp"
#include "src/runtime/pool_manager.hpp"
#include "streampool/adapter_support.hpp"
#include "streampool/call_sites.hpp"

namespace streampool::detail {
namespace {

using engine::kUnlimited;
using engine::less_or_zero;
using engine::Quota;

constexpr std::size_t kTagsShown = 5;
constexpr std::size_t kSitesShown = 5;
constexpr std::size_t kKeepersShown = 3;

std::string in_mib(std::size_t bytes) {
  if (bytes != 0 && bytes < 100 * engine::kKiB) return fmt::format("{} B", bytes);
  return fmt::format("{:.1f} MiB", static_cast<double>(bytes) / engine::kMiB);
}

std::string count_blocks(std::size_t count) {
  return fmt::format("{} block{}", count, count == 1 ? "" : "s");
}

/// The pool, and the others of its budget unless its own limit is the nearer: their memory stands
/// in the request's way just as much. A paused one has none.
class Rivals {
 public:
  explicit Rivals(engine::Pool& pool) : pools_{&pool} {
    const Quota& quota = pool.core().quota();
    if (quota.budget() == nullptr ||
        quota.headroom(Quota::Bound::kLimit) < quota.headroom(Quota::Bound::kBudget)) {
      return;
    }
    family_ = PoolManager::instance().pools_of(static_cast<ManagedPool&>(pool).home().family());
    for (const std::shared_ptr<ManagedPool>& other : family_) {
      if (other.get() != &pool && !other->core().mapper().is_paused() &&
          other->core().quota().budget() == quota.budget()) {
        pools_.push_back(other.get());
      }
    }
  }

  [[nodiscard]] std::span<engine::Pool* const> pools() const { return pools_; }

 private:
  PoolManager::Pools family_;
  std::vector<engine::Pool*> pools_;
};

/// Allocated bytes, by what would bring them back.
struct Allocated {
  std::size_t freeable = 0;
  engine::GraphTable::Held by_graphs;
  std::size_t withheld = 0;

  explicit Allocated(const Rivals& rivals) {
    for (engine::Pool* const pool : rivals.pools()) {
      const engine::GraphTable::Held held = pool->graphs().held();
      const std::size_t kept = pool->core().bytes_by_tag()[std::string(kWithheldTag)];
      freeable += less_or_zero(pool->stats().allocated_bytes, held.bytes + kept);
      by_graphs.bytes += held.bytes;
      by_graphs.live_bytes += held.live_bytes;
      withheld += kept;
    }
  }
};

/// Whether its budget stands for the default pool's limit, which is all that the program knows.
bool shares_default_limit(engine::Pool& pool) {
  engine::Owner* const known =
      static_cast<ManagedPool&>(pool).home().default_pool_slot(MemoryKind::device);
  return known != nullptr &&
         static_cast<ManagedPool*>(known)->core().quota().budget() == pool.core().quota().budget();
}

std::string describe_limit(std::size_t limit) {
  return limit == kUnlimited ? "no limit" : "a limit of " + in_mib(limit);
}

std::string describe_bounds(engine::Pool& pool, engine::MemoryInfo device) {
  const Quota& quota = pool.core().quota();
  const engine::Budget* const budget = quota.budget();
  std::string text = describe_limit(quota.limit());
  if (shares_default_limit(pool)) {
    text = describe_limit(budget->limit());
    if (const std::size_t others = less_or_zero(budget->reserved(), quota.reserved())) {
      text += fmt::format(", shared with pools that have {} reserved", in_mib(others));
    }
  } else if (budget != nullptr) {
    text += fmt::format("; its budget has {} reserved of {}", in_mib(budget->reserved()),
                        in_mib(budget->limit()));
  }
  return fmt::format("{}; the device has {} free of {}", text, in_mib(device.free_bytes),
                     in_mib(device.total_bytes));
}

std::string describe_tags(engine::Pool& pool) {
  std::vector<std::pair<std::size_t, std::string>> tags;
  for (const auto& [tag, bytes] : pool.core().bytes_by_tag()) tags.emplace_back(bytes, tag);
  std::ranges::sort(tags, std::greater());
  std::string text;
  for (std::size_t index = 0; index < std::min(tags.size(), kTagsShown); ++index) {
    text += fmt::format("{} \"{}\" {}", index == 0 ? "\n  largest tags:" : ",", tags[index].second,
                        in_mib(tags[index].first));
  }
  return text;
}

std::string describe_held(const Allocated& allocated) {
  std::string text;
  if (allocated.by_graphs.bytes != 0) {
    text += fmt::format("\n  graph memory holds {}, with {} in live blocks; no free brings it back",
                        in_mib(allocated.by_graphs.bytes), in_mib(allocated.by_graphs.live_bytes));
  }
  if (allocated.withheld != 0) {
    text +=
        fmt::format("\n  MemPools keep {} of freed blocks in place", in_mib(allocated.withheld));
  }
  return text;
}

std::string describe_site(CallSiteId site) {
  if (site == no_call_site) return "no known line";
  const auto [place, source] = call_site(site);
  return source.empty() ? std::string(place) : fmt::format("{}: {}", place, source);
}

std::string describe_holders(const Rivals& rivals) {
  const Holders holders = find_holders(rivals.pools());
  std::string text;
  if (!holders.sites.empty()) text += "\n  lines that hold the most:";
  for (std::size_t rank = 0; rank < std::min(holders.sites.size(), kSitesShown); ++rank) {
    const SiteTotal& total = holders.sites[rank];
    text += fmt::format("\n    {} in {}, from {}", in_mib(total.bytes), count_blocks(total.blocks),
                        describe_site(total.site));
  }
  if (!holders.keepers.empty()) text += "\n  blocks that keep pages from going back:";
  for (std::size_t rank = 0; rank < std::min(holders.keepers.size(), kKeepersShown); ++rank) {
    const PageKeepers& keepers = holders.keepers[rank];
    text += fmt::format("\n    {} is free around {} in {}{}, from {}", in_mib(keepers.kept_bytes),
                        in_mib(keepers.bytes), count_blocks(keepers.blocks),
                        keepers.tag.empty() ? "" : fmt::format(" of \"{}\"", keepers.tag),
                        describe_site(keepers.site));
  }
  return text;
}

void advise_release(const Allocated& allocated, std::size_t missing,
                    std::vector<std::string>& advice) {
  const std::size_t by_graphs = allocated.by_graphs.bytes;
  if (missing <= allocated.freeable) {
    advice.push_back(fmt::format("free at least {} of live blocks{}", in_mib(missing),
                                 by_graphs != 0 ? " outside graph memory" : ""));
  }
  if (missing <= by_graphs) {
    advice.push_back(fmt::format(
        "have graph memory hold at least {} less, by dropping graphs with their memory pools and "
        "blocks, or capturing smaller ones",
        in_mib(missing)));
  }
  if (missing <= allocated.withheld)
    advice.emplace_back("drop the MemPools that keep freed blocks");
  if (advice.empty() && missing <= allocated.freeable + by_graphs + allocated.withheld) {
    advice.push_back(
        fmt::format("give up at least {} in all, by freeing live blocks and dropping graphs or "
                    "their memory pools",
                    in_mib(missing)));
  }
}

void advise_growth(engine::Pool& pool, engine::MemoryInfo device, std::size_t size,
                   std::vector<std::string>& advice) {
  const Quota& quota = pool.core().quota();
  // Growing by this much is enough, however fragmented the pool is.
  const std::size_t growth = engine::round_up(size, engine::kMinPage);
  const auto raise_limit = [&](std::size_t reserved) {
    advice.push_back(fmt::format("raise limit to {}M", (reserved + growth - 1) / engine::kMiB + 1));
  };
  if (pool.stack().external() != nullptr) {
    advice.emplace_back("lend the pool more memory");
  } else if (growth > device.free_bytes) {
    const std::size_t others =
        less_or_zero(device.total_bytes - device.free_bytes, quota.reserved());
    if (others != 0) {
      advice.push_back(
          fmt::format("free some of the {} that is in use outside this pool", in_mib(others)));
    }
  } else if (shares_default_limit(pool)) {
    if (growth > quota.headroom(Quota::Bound::kBudget)) raise_limit(quota.budget()->reserved());
  } else {
    if (growth > quota.headroom(Quota::Bound::kLimit)) raise_limit(quota.reserved());
    if (growth > quota.headroom(Quota::Bound::kBudget)) {
      advice.push_back(
          fmt::format("raise the budget to {}", in_mib(quota.budget()->reserved() + growth)));
    }
  }
}

void advise_overflow(engine::Pool& pool, std::size_t size, std::vector<std::string>& advice) {
  engine::CachingAllocator& core = pool.core();
  if (!core.mapper().can_map() || !core.device().pages()->has_host_pages()) return;
  const std::size_t needed = pool.overflow_bytes() + engine::round_up(size, engine::kMinPage);
  if (core.settings().overflow == 0) {
    advice.emplace_back("set overflow=SIZE, to go on slowly in host memory");
  } else if (needed > core.settings().overflow) {
    advice.push_back(fmt::format("raise overflow to {}M", needed / engine::kMiB));
  } else {
    advice.emplace_back("free host memory, of which overflow could get no more");
  }
}

std::string advise(engine::Pool& pool, const engine::Stats& stats, const Allocated& allocated,
                   engine::MemoryInfo device, std::size_t size) {
  const Quota& quota = pool.core().quota();
  if (size > device.total_bytes) return "a smaller request: this one exceeds the whole device";

  std::vector<std::string> advice;
  const std::size_t idle = less_or_zero(stats.reserved_bytes, stats.allocated_bytes);
  const std::size_t room = std::min({quota.headroom(Quota::Bound::kLimit),
                                     quota.headroom(Quota::Bound::kBudget), device.free_bytes});
  if (size > idle + room) {
    advise_release(allocated, size - idle - room, advice);
  } else if (stats.pending_bytes != 0) {
    advice.emplace_back("synchronize the queues that hold the pending memory, or raise max_wait");
  } else {
    advice.emplace_back(pool.core().mapper().can_map()
                            ? "free the blocks that lie scattered among the cached memory"
                            : "free the blocks that share driver allocations with the cached "
                              "memory, which only mapped device memory can work round");
  }

  advise_growth(pool, device, size, advice);
  if (advice.empty()) advice.emplace_back("a smaller request");
  engine::logging_failure("advising", [&] { advise_overflow(pool, size, advice); });
  return fmt::format("{}", fmt::join(advice, "; or "));
}

}  // namespace

void report_out_of_memory(engine::Pool& pool, std::size_t size) {
  const engine::Stats stats = pool.stats();
  const Quota& quota = pool.core().quota();
  const engine::MemoryInfo device = translate_errors([&] { return quota.ask_device(); });
  const Rivals rivals(pool);
  const Allocated allocated(rivals);
  const CallSiteId site = pool.stack().find_call_site();
  const bool keeps_sites = pool.core().settings().find_call_site != nullptr;
  throw_out_of_memory(
      "out of memory: asked for {} bytes ({}){}\n"
      "  the pool has {} allocated, {} pending and {} cached, in {} reserved{}\n"
      "  it has {}{}{}{}\n"
      "  what would help: {}",
      size, in_mib(size), site != no_call_site ? " at " + describe_site(site) : "",
      in_mib(stats.allocated_bytes), in_mib(stats.pending_bytes),
      in_mib(less_or_zero(stats.reserved_bytes + stats.overflow_bytes,
                          stats.allocated_bytes + stats.pending_bytes)),
      in_mib(stats.reserved_bytes),
      stats.overflow_bytes != 0 ? " and " + in_mib(stats.overflow_bytes) + " of overflow" : "",
      describe_bounds(pool, device), describe_held(allocated), describe_tags(pool),
      keeps_sites ? describe_holders(rivals) : "", advise(pool, stats, allocated, device, size));
}

}  // namespace streampool::detail
