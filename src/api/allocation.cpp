#include "src/api/allocation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "src/base/errors.hpp"
#include "src/runtime/managed_pool.hpp"

namespace streampool::detail {
namespace {

using engine::kUnlimited;
using engine::less_or_zero;
using engine::Quota;

constexpr std::size_t kTagsShown = 5;

std::string in_mib(std::size_t bytes) {
  if (bytes != 0 && bytes < 100 * engine::kKiB) return fmt::format("{} B", bytes);
  return fmt::format("{:.1f} MiB", static_cast<double>(bytes) / engine::kMiB);
}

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

std::string advise(engine::Pool& pool, const engine::Stats& stats, engine::MemoryInfo device,
                   std::size_t size) {
  const Quota& quota = pool.core().quota();
  if (size > device.total_bytes) return "a smaller request: this one exceeds the whole device";

  std::vector<std::string> advice;
  const std::size_t idle = less_or_zero(stats.reserved_bytes, stats.allocated_bytes);
  const std::size_t room = std::min({quota.headroom(Quota::Bound::kLimit),
                                     quota.headroom(Quota::Bound::kBudget), device.free_bytes});
  if (size > idle + room) {
    if (const std::size_t missing = size - idle - room; missing <= stats.allocated_bytes) {
      advice.push_back(fmt::format("free at least {} of live blocks", in_mib(missing)));
    }
  } else if (stats.pending_bytes != 0) {
    advice.emplace_back("synchronize the queues that hold the pending memory, or raise max_wait");
  } else {
    advice.emplace_back(pool.core().mapper().can_map()
                            ? "free the blocks that lie scattered among the cached memory"
                            : "free the blocks that share driver allocations with the cached "
                              "memory, which only mapped device memory can work round");
  }

  advise_growth(pool, device, size, advice);
  if (advice.empty()) return "a smaller request";
  return fmt::format("{}", fmt::join(advice, "; or "));
}

}  // namespace

void reject_request(std::size_t size, std::size_t alignment) {
  if (size > engine::kMaxRequest) {
    throw_out_of_memory("size overflow: {} bytes is more than the 64 TiB that one block may have",
                        size);
  }
  reject_argument("alignment {} is not a power of two up to 2 MiB", alignment);
}

engine::Extent checked_extent(std::string_view what, const void* memory, std::size_t size) {
  // No memory lies higher, so no rounding of an extent can wrap.
  constexpr engine::Address kLastAddress = engine::Address{1} << 62;
  if (memory == nullptr) reject_argument("{} is null", what);
  const engine::Extent extent{reinterpret_cast<engine::Address>(memory), size};
  if (size > engine::kMaxRequest || extent.address > kLastAddress - size) {
    reject_argument("size overflow: {} cannot have {} bytes", what, size);
  }
  return extent;
}

void report_out_of_memory(engine::Pool& pool, std::size_t size) {
  const engine::Stats stats = pool.stats();
  const Quota& quota = pool.core().quota();
  const engine::MemoryInfo device = translate_errors([&] { return quota.ask_device(); });
  throw_out_of_memory(
      "out of memory: asked for {} bytes ({})\n"
      "  the pool has {} allocated, {} pending and {} cached, in {} reserved\n"
      "  it has {}{}\n"
      "  what would help: {}",
      size, in_mib(size), in_mib(stats.allocated_bytes), in_mib(stats.pending_bytes),
      in_mib(less_or_zero(stats.reserved_bytes, stats.allocated_bytes + stats.pending_bytes)),
      in_mib(stats.reserved_bytes), describe_bounds(pool, device), describe_tags(pool),
      advise(pool, stats, device, size));
}

}  // namespace streampool::detail
