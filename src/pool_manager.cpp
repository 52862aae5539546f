#include "src/pool_manager.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "pool/base/scope_guard.hpp"
#include "pool/order/poll_deadline.hpp"
#include "src/config.hpp"
#include "src/errors.hpp"

namespace streampool::detail {
namespace {

using engine::Extent;
using Owner = PoolDescriptor::Owner;

std::uintptr_t key_of(const FamilyState& family) {
  return reinterpret_cast<std::uintptr_t>(&family);
}

PoolDescriptor describe(Owner owner, DeviceState& device, MemoryKind kind, bool is_read_only) {
  if (is_read_only && kind == MemoryKind::shared) kind = MemoryKind::read_only_shared;
  if (device.backend().memory_of(to_engine(kind)) == nullptr) {
    throw Error(ErrorCode::unsupported,
                fmt::format("{} has no {} memory", device.label(), to_string(kind)));
  }
  return {.family = key_of(device.family()),
          .owner = owner,
          .device = is_host(kind) ? std::nullopt : std::optional(device.backend().memory_id()),
          .kind = kind,
          .is_read_only = is_read_only || kind == MemoryKind::read_only_shared};
}

std::shared_ptr<ManagedPool> make(const PoolDescriptor& descriptor, DeviceState& device,
                                  const Config& config, const PoolRequest& request) {
  engine::Settings settings = config.pool;
  if (request.loan) {
    settings.initial_size = 0;
    settings.max_poolable_size = engine::kUnlimited;
    settings.limit = std::min(settings.limit, request.loan->size);
    if (settings.limit < engine::ExternalMemory::kMinSize) {
      reject_argument(
          fmt::format("{} bytes are too few for a pool: it needs 64 KiB", settings.limit));
    }
  }
  config::check_consistency(settings);
  DeviceState& home = device.memory_home();
  engine::PoolContext context{home.engine(), to_engine(descriptor.kind), request.budget,
                              request.loan};
  if (request.loan) context.external->size = settings.limit;
  std::unique_ptr<Recorder> recorder;
  if (!config.record.empty()) {
    engine::Settings recorded = settings;
    recorded.mapping = context.page_provider(settings.mapping) != nullptr ? engine::Mapping::kOn
                                                                          : engine::Mapping::kOff;
    recorder = std::make_unique<Recorder>(config.record, recorded, home.family().engine());
  }
  auto pool =
      std::make_shared<ManagedPool>(descriptor, home, context, settings, std::move(recorder));
  const bool is_pooling = settings.max_poolable_size != 0;
  if (is_pooling && settings.initial_size != 0 && !pool->core().take_initial_size()) {
    throw OutOfMemory(fmt::format("out of memory: cannot reserve the initial_size of {} bytes",
                                  settings.initial_size));
  }
  return pool;
}

bool encloses(Extent outer, Extent inner) {
  return outer.contains(inner.address) && inner.size <= outer.end() - inner.address;
}

}  // namespace

PoolManager& PoolManager::instance() { return engine::one_per_process<PoolManager>(); }

std::shared_ptr<PoolState> PoolManager::open(DeviceState& device, const PoolRequest& request) {
  const Config config = pool_config(device, request.kind, request.knobs);
  if (request.budget != nullptr) request.budget->claim();
  const Owner owner{static_cast<std::uint64_t>(Owner::kFirstExplicit) + explicit_count_++};
  const PoolDescriptor descriptor = describe(owner, device, request.kind, config.read_only);
  for (const std::shared_ptr<ManagedPool>& pool : pools_of(device.family())) {
    if (pool->is_dropped() && pool->serves(device)) release_excess(*pool);
  }
  std::unique_lock lock(opening_, std::defer_lock);
  if (request.loan) {
    lock.lock();
    check_loan(device, request.kind, *request.loan);
  }
  const std::shared_ptr<ManagedPool> pool = make(descriptor, device, config, request);
  auto handle = make_state<PoolState>(*pool);
  add(pool);
  return handle;
}

// Of memory that is not the library's, the caller's word is all there is.
void PoolManager::check_loan(DeviceState& device, MemoryKind kind, Extent loan) {
  if (const std::shared_ptr<Holder> holder = holder_of(loan.address)) {
    const Holder::Home home = holder->home_of(loan.address);
    const std::optional<Extent> block = holder->block_at(loan.address);
    const bool is_pool = dynamic_cast<ManagedPool*>(holder.get()) != nullptr;
    if (!block || home.device == nullptr || (is_pool && !encloses(*block, loan))) {
      reject_argument(
          "the memory is not within one live block: it is free, too long, or lent "
          "to a pool already");
    }
    if (home.kind != kind) {
      reject_argument(fmt::format("wrong kind: the memory is {}, not {}", to_string(home.kind),
                                  to_string(kind)));
    }
    if (&home.device->family() != &device.family() ||
        (!is_host(kind) && &home.device->memory_home() != &device.memory_home())) {
      reject_argument(
          fmt::format("the memory belongs to another device, {}", home.device->label()));
    }
  }
  const std::shared_lock lock(mutex_);
  for (const std::shared_ptr<ManagedPool>& borrower : borrowers_) {
    const Extent lent = borrower->stack().external()->memory();
    if (lent.overlaps(loan) && !encloses(lent, loan)) {
      reject_argument("part of the memory is lent to a pool already");
    }
  }
}

ManagedPool& PoolManager::standing_pool(Owner owner, DeviceState& device, MemoryKind kind) {
  const PoolDescriptor descriptor = describe(owner, device, kind, false);
  const std::lock_guard lock(opening_);
  if (find(descriptor) == nullptr) {
    const Config config = owner == Owner::kStaging ? Config() : pool_config(device, kind);
    add(make(descriptor, device, config, {}));
  }
  return *find(descriptor);
}

void PoolManager::wind_down(ManagedPool& pool) {
  const engine::ScopeGuard keeping([&] { forget_if_empty(pool); });
  if (!pool.core().blocks_to_trim()) pool.trim(engine::kUnlimited);
}

void PoolManager::release_excess(DeviceState& device) {
  for (const std::shared_ptr<ManagedPool>& pool : pools_of(device.family())) {
    if (pool->serves(device)) release_excess(*pool);
  }
}

void PoolManager::release_excess(ManagedPool& pool) {
  pool.stack().top().catch_up();
  engine::CachingAllocator& core = pool.core();
  const std::size_t kept = pool.is_dropped() ? 0 : pool.release_threshold();
  const std::size_t excess = std::max({engine::less_or_zero(core.quota().reserved(), kept),
                                       core.quota().excess(), pool.core().excess_idle_bytes()});
  if ((excess != 0 || core.mapper().retired().bytes() != 0) && !core.would_block_to_trim()) {
    excess != 0 ? pool.trim(excess).released_bytes : core.mapper().release_retired();
  }
  pool.flush_recording();
  if (pool.is_dropped()) forget_if_empty(pool);
}

void PoolManager::orphan_all(FamilyState& family) {
  logging_failure("dropping a device", [&] { family.synchronize(); });
  for (const std::shared_ptr<ManagedPool>& pool : pools_of(family)) {
    pool->make_orphan();
    logging_failure("dropping a device", [&] { wind_down(*pool); });
  }
}

void PoolManager::close_all(FamilyState& family) {
  if (family.kind() == Backend::custom) return orphan_all(family);
  const Pools pools = pools_of(family);
  {
    const std::lock_guard lock(mutex_);
    for (const std::shared_ptr<ManagedPool>& pool : pools) forget(*pool);
  }
  for (const std::shared_ptr<ManagedPool>& pool : pools) {
    logging_failure("dropping a device", [&] {
      engine::PollDeadline deadline(pool->home().queues(), pool->core().settings().max_wait);
      while (pool->trim(engine::kUnlimited).pending_bytes != 0 && deadline.pause()) {
      }
    });
  }
}

std::shared_ptr<Holder> PoolManager::holder_of(engine::Address address) {
  if (has_loans()) {
    const std::shared_lock lock(mutex_);
    for (const std::shared_ptr<ManagedPool>& borrower : std::views::reverse(borrowers_)) {
      if (borrower->stack().external()->memory().contains(address)) return borrower;
    }
  }
  const std::optional<engine::RegionMap::Region> region = engine::RegionMap::find(address);
  return region ? std::dynamic_pointer_cast<Holder>(region->kept) : nullptr;
}

std::shared_ptr<ManagedPool> PoolManager::find(const PoolDescriptor& descriptor) {
  const std::shared_lock lock(mutex_);
  const auto found = pools_.find(descriptor);
  return found != pools_.end() ? found->second : nullptr;
}

std::vector<std::shared_ptr<PoolState>> PoolManager::handles_to_all() {
  std::vector<std::shared_ptr<PoolState>> handles;
  // Under the lock, so that no dropped pool is forgotten as it gets a handle again.
  const std::shared_lock lock(mutex_);
  handles.reserve(pools_.size());
  for (const auto& [descriptor, pool] : pools_) handles.push_back(make_state<PoolState>(*pool));
  std::ranges::sort(handles, {}, [](const auto& handle) { return handle->engine().number(); });
  return handles;
}

PoolManager::Pools PoolManager::pools_of(const FamilyState& family) {
  Pools pools;
  const std::shared_lock lock(mutex_);
  for (auto next = pools_.lower_bound({.family = key_of(family)});
       next != pools_.end() && next->first.family == key_of(family); ++next) {
    pools.push_back(next->second);
  }
  return pools;
}

void PoolManager::add(const std::shared_ptr<ManagedPool>& pool) {
  const std::lock_guard lock(mutex_);
  borrowers_.reserve(borrowers_.size() + 1);
  pools_.emplace(pool->descriptor(), pool);
  if (pool->stack().external() != nullptr) borrowers_.push_back(pool);
  loan_count_ = borrowers_.size();
}

// The caller keeps the pool in being, so it does not go under the lock.
void PoolManager::forget(const ManagedPool& pool) {
  pools_.erase(pool.descriptor());
  std::erase_if(borrowers_, [&](const auto& borrower) { return borrower.get() == &pool; });
  loan_count_ = borrowers_.size();
}

void PoolManager::forget_if_empty(ManagedPool& pool) {
  const std::lock_guard lock(mutex_);
  if (!pool.is_dropped()) return;
  // A loan's pending frees are its owner's to wait for, and an orphan's have been waited for.
  const std::size_t held = pool.stack().external() != nullptr || pool.is_orphan()
                               ? pool.core().allocated_bytes()
                               : pool.core().quota().reserved();
  if (held == 0) forget(pool);
}

}  // namespace streampool::detail
