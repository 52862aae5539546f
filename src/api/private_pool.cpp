// Pools that share the default pool's limit, through a budget that only they can join.
#include <algorithm>
#include <memory>

#include "src/base/access.hpp"
#include "src/base/errors.hpp"
#include "src/runtime/pool_manager.hpp"
#include "src/runtime/pool_state.hpp"
#include "streampool/adapter_support.hpp"

namespace streampool::detail {
namespace {

std::shared_ptr<BudgetState> default_budget(const Device& device) {
  ManagedPool& pool = PoolManager::default_pool(*Access::state(device), MemoryKind::device);
  return {pool.shared_from_this(), static_cast<BudgetState*>(pool.core().quota().budget())};
}

}  // namespace

Pool open_private_pool(const Device& device) {
  std::shared_ptr<PoolState> handle;
  translate_errors([&] {
    PoolManager::instance().open(
        *Access::state(device),
        {.knobs = "limit=none,initial_size=0", .budget = default_budget(device)},
        [&](ManagedPool& pool) { handle = make_state<PoolState>(pool); });
  });
  return Access::handle<Pool>(handle);
}

std::size_t reserved_with_private_pools(const Device& device) {
  return translate_errors([&] { return default_budget(device)->reserved(); });
}

PoolStats reservation_stats(const Pool& pool) {
  return translate_errors([&] {
    engine::CachingAllocator& core = Access::state(pool)->engine().core();
    PoolStats stats;
    stats.reserved_bytes = core.quota().reserved();
    stats.peak_reserved_bytes = std::max(core.quota().peak(), stats.reserved_bytes);
    stats.driver_calls = core.mapper().driver_calls();
    return stats;
  });
}

}  // namespace streampool::detail
