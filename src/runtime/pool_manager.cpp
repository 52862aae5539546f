#include "src/runtime/pool_manager.hpp"

#include <algorithm>
#include <ranges>

#include "pool/base/scope_guard.hpp"
#include "pool/order/poll_deadline.hpp"
#include "pool/pause/pauser.hpp"
#include "src/base/call_site_table.hpp"
#include "src/base/errors.hpp"
#include "src/config/effective.hpp"

namespace streampool::detail {
namespace {

using config::Config;
using engine::Extent;
using Owner = PoolDescriptor::Owner;

std::uintptr_t key_of(const FamilyState& family) {
  return reinterpret_cast<std::uintptr_t>(&family);
}

PoolDescriptor describe(Owner owner, DeviceState& device, MemoryKind kind, bool is_read_only) {
  if (is_read_only && kind == MemoryKind::shared) kind = MemoryKind::read_only_shared;
  if (device.backend().memory_of(to_engine(kind)) == nullptr) {
    reject_unsupported("{} has no {} memory", device.label(), to_string(kind));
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
  settings.find_call_site = call_site_finder();
  if (request.external) {
    settings.initial_size = settings.overflow = 0;
    settings.max_poolable_size = engine::kUnlimited;
    settings.limit = std::min(settings.limit, request.external->size);
    if (settings.limit < engine::ExternalMemory::kMinSize) {
      reject_argument("{} bytes are too few for a pool: it needs 64 KiB", settings.limit);
    }
  }
  config::check_consistency(settings);
  DeviceState& home = device.memory_home();
  engine::PoolContext context{home.engine(), to_engine(descriptor.kind), request.budget,
                              request.external};
  if (request.external) context.external->size = settings.limit;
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
    throw_out_of_memory("out of memory: cannot reserve the initial_size of {} bytes",
                        settings.initial_size);
  }
  return pool;
}

bool encloses(Extent outer, Extent inner) {
  return outer.contains(inner.address) && inner.size <= outer.end() - inner.address;
}

}  // namespace

Config pool_config(DeviceState& device, MemoryKind kind, std::string_view knobs) {
  const config::Target target{device.kind(), device.backend().ordinal(), kind,
                              device.backend().moves_shared_memory_whole()};
  return config::resolve(target, knobs, [&] { return device.memory_size(kind); }).config;
}

PoolManager& PoolManager::instance() { return engine::one_per_process<PoolManager>(); }

void PoolManager::open(DeviceState& device, const PoolRequest& request, const Visit& take_handle) {
  const Config config = pool_config(device, request.kind, request.knobs);
  if (request.budget != nullptr) request.budget->claim();
  const Owner owner{static_cast<std::uint64_t>(Owner::kFirstExplicit) + explicit_count_++};
  const PoolDescriptor descriptor = describe(owner, device, request.kind, config.read_only);
  for (const std::shared_ptr<ManagedPool>& pool : pools_of(device.family())) {
    if (pool->is_dropped() && pool->serves(device)) release_excess(*pool);
  }
  std::unique_lock lock(opening_, std::defer_lock);
  if (request.external) {
    lock.lock();
    check_external(device, request.kind, *request.external);
  }
  const std::shared_ptr<ManagedPool> pool = make(descriptor, device, config, request);
  take_handle(*pool);
  add(pool);
}

// Only memory that comes from the library can be checked.
void PoolManager::check_external(DeviceState& device, MemoryKind kind, Extent memory) {
  if (const std::shared_ptr<RegionOwner> region = owner_of(memory.address)) {
    const RegionOwner::Home home = region->home_of(memory.address);
    const std::optional<Extent> block = region->block_at(memory.address);
    const bool is_pool = dynamic_cast<ManagedPool*>(region.get()) != nullptr;
    if (!block || home.device == nullptr || (is_pool && !encloses(*block, memory))) {
      reject_argument(
          "the memory is not within one live block: it is free, too long, or lent "
          "to a pool already");
    }
    if (home.kind != kind) {
      reject_argument("wrong kind: the memory is {}, not {}", to_string(home.kind),
                      to_string(kind));
    }
    if (&home.device->family() != &device.family() ||
        (!is_host(kind) && &home.device->memory_home() != &device.memory_home())) {
      reject_argument("the memory belongs to another device, {}", home.device->label());
    }
  }
  const engine::ReaderGuard lock(mutex_);
  for (const std::shared_ptr<ManagedPool>& other : external_pools_) {
    const Extent taken = other->stack().external()->memory();
    if (taken.overlaps(memory) && !encloses(taken, memory)) {
      reject_argument("part of the memory is lent to a pool already");
    }
  }
}

ManagedPool& PoolManager::builtin_pool(Owner owner, DeviceState& device, MemoryKind kind) {
  const PoolDescriptor descriptor = describe(owner, device, kind, false);
  const engine::LockGuard lock(opening_);
  if (find(descriptor) == nullptr) {
    const Config config = owner == Owner::kStaging ? Config() : pool_config(device, kind);
    PoolRequest request;
    // The frameworks' private pools join it, and so share the limit.
    if (owner == Owner::kDefault && kind == MemoryKind::device) {
      request.budget = std::make_shared<BudgetState>(config.pool.limit);
    }
    add(make(descriptor, device, config, request));
  }
  return *find(descriptor);
}

ManagedPool& PoolManager::default_pool(DeviceState& device, MemoryKind kind) {
  std::atomic<engine::Owner*>& known = device.default_pool_slot(kind);
  if (known.load(std::memory_order_acquire) == nullptr) {
    known = &instance().builtin_pool(Owner::kDefault, device, kind);
  }
  return static_cast<ManagedPool&>(*known.load(std::memory_order_acquire));
}

void PoolManager::drain(ManagedPool& pool) {
  const engine::ScopeGuard keeping([&] { forget_if_empty(pool); });
  if (!pool.core().blocks_to_trim()) pool.trim(engine::kUnlimited);
  if (!pool.pauser().blocks_to_shed()) pool.pauser().shed();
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
  const std::size_t held = core.quota().reserved() + (kept == 0 ? pool.overflow_bytes() : 0);
  const std::size_t excess =
      std::max({engine::less_or_zero(held, kept), core.quota().excess(), core.excess_idle_bytes()});
  if ((excess != 0 || core.mapper().retired().bytes() != 0) && !core.would_block_to_trim()) {
    excess != 0 ? pool.trim(excess).released_bytes : core.mapper().release_retired();
  }
  pool.flush_recording();
  if (!pool.is_dropped()) return;
  engine::Pauser& pauser = pool.pauser();
  if (!pauser.blocks_to_shed() || core.device().timelines().are_promised_queues_idle())
    pauser.shed();
  forget_if_empty(pool);
}

void PoolManager::orphan_all(FamilyState& family) {
  logging_failure("dropping a device", [&] { family.synchronize(); });
  for (const std::shared_ptr<ManagedPool>& pool : pools_of(family)) {
    pool->make_orphan();
    logging_failure("dropping a device", [&] { drain(*pool); });
  }
}

void PoolManager::close_all(FamilyState& family) {
  if (traits_of(family.kind()).is_program_defined) return orphan_all(family);
  const Pools pools = pools_of(family);
  {
    const engine::LockGuard lock(mutex_);
    for (const std::shared_ptr<ManagedPool>& pool : pools) forget(*pool);
  }
  for (const std::shared_ptr<ManagedPool>& pool : pools) {
    logging_failure("dropping a device", [&] {
      pool->pauser().shed();
      engine::PollDeadline deadline(pool->home().queues(), pool->core().settings().max_wait);
      while (pool->trim(engine::kUnlimited).pending_bytes != 0 && deadline.pause()) {
      }
    });
  }
}

std::shared_ptr<RegionOwner> PoolManager::owner_of(engine::Address address) {
  if (has_external_pools()) {
    const engine::ReaderGuard lock(mutex_);
    for (const std::shared_ptr<ManagedPool>& other : std::views::reverse(external_pools_)) {
      if (other->stack().external()->memory().contains(address)) return other;
    }
  }
  const std::optional<engine::RegionMap::Region> region = engine::RegionMap::find(address);
  return region ? std::dynamic_pointer_cast<RegionOwner>(region->kept) : nullptr;
}

std::shared_ptr<ManagedPool> PoolManager::find(const PoolDescriptor& descriptor) {
  const engine::ReaderGuard lock(mutex_);
  const auto found = pools_.find(descriptor);
  return found != pools_.end() ? found->second : nullptr;
}

void PoolManager::for_each(const Visit& visit) {
  const engine::ReaderGuard lock(mutex_);
  for (const auto& [descriptor, pool] : pools_) visit(*pool);
}

PoolManager::Pools PoolManager::pools_of(const FamilyState& family) {
  Pools pools;
  const engine::ReaderGuard lock(mutex_);
  for (auto next = pools_.lower_bound({.family = key_of(family)});
       next != pools_.end() && next->first.family == key_of(family); ++next) {
    pools.push_back(next->second);
  }
  return pools;
}

void PoolManager::add(const std::shared_ptr<ManagedPool>& pool) {
  const engine::LockGuard lock(mutex_);
  external_pools_.reserve(external_pools_.size() + 1);
  pools_.emplace(pool->descriptor(), pool);
  ++pools_opened;
  if (pool->stack().external() != nullptr) external_pools_.push_back(pool);
  external_count = external_pools_.size();
}

// The caller keeps the pool alive, so it is not destroyed under the lock.
void PoolManager::forget(const ManagedPool& pool) {
  pools_.erase(pool.descriptor());
  std::erase_if(external_pools_, [&](const auto& other) { return other.get() == &pool; });
  external_count = external_pools_.size();
}

void PoolManager::forget_if_empty(ManagedPool& pool) {
  const engine::LockGuard lock(mutex_);
  if (!pool.is_dropped()) return;
  // Pending frees in external memory are the program's to wait for. An orphan's have finished.
  const std::size_t held = pool.stack().external() != nullptr || pool.is_orphan()
                               ? pool.core().allocated_bytes()
                               : pool.core().quota().reserved() + pool.pauser().paused_bytes() +
                                     pool.pauser().host_copy_bytes() + pool.overflow_bytes();
  if (held == 0) forget(pool);
}

}  // namespace streampool::detail
