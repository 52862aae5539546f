#include "streampool/memory.hpp"

#include "src/api/queue_calls.hpp"
#include "src/api/warm_calls.hpp"
#include "src/base/access.hpp"
#include "src/base/errors.hpp"
#include "src/runtime/pool_manager.hpp"
#include "src/runtime/pool_state.hpp"
#include "streampool/adapter_support.hpp"

namespace streampool {
namespace {

using detail::Access;
using detail::ManagedPool;
using detail::PoolManager;
using detail::translate_errors;
using engine::Address;

/// The pool that has a live block at `address`, if a quick look can tell.
[[gnu::always_inline]] inline ManagedPool* pool_with_block(Address address) {
  const engine::Block* const block = engine::BlockMap::find(address);
  if (block == nullptr || block->address != address || !block->is_live ||
      PoolManager::has_external_pools()) {
    return nullptr;
  }
  return static_cast<ManagedPool*>(block->owner);
}

[[gnu::noinline]] std::shared_ptr<ManagedPool> pool_holding(Address address) {
  return std::dynamic_pointer_cast<ManagedPool>(PoolManager::instance().owner_of(address));
}

detail::BlockOwner describe(const ManagedPool& pool) {
  return {pool.home().unchecked_backend().native_context(), pool.kind(),
          pool.descriptor().owner == detail::PoolDescriptor::Owner::kDefault};
}

template <typename Call>
void with_pool_of(void* block, Call call) {
  if (block == nullptr) return;
  const auto address = reinterpret_cast<Address>(block);
  translate_errors([&] {
    ManagedPool* const known = pool_with_block(address);
    if (known != nullptr && known->is_inherited()) return;
    // Any other pool may be destroyed by the free of this very block, on another thread too.
    if (known != nullptr && known->is_builtin() && !known->home().traits().is_program_defined) {
      return call(*known, address);
    }
    const std::shared_ptr<ManagedPool> pool =
        known != nullptr ? std::static_pointer_cast<ManagedPool>(known->shared_from_this())
                         : pool_holding(address);
    if (pool == nullptr || pool->is_inherited()) {
      // A forked child cannot tell its parent's blocks from foreign pointers, so it ignores both.
      if (engine::Family::are_any_inherited()) return;
      detail::throw_error(ErrorCode::invalid_pointer,
                          "pointer {:#x} is foreign: it comes from no pool, or has long been freed",
                          address);
    }
    call(*pool, address);
    if (!pool->is_dropped()) return;
    detail::logging_failure("giving back a dropped pool's memory",
                            [&] { PoolManager::instance().drain(*pool); });
  });
}

}  // namespace

detail::BlockOwner detail::owner_of(const void* pointer) {
  const auto address = reinterpret_cast<Address>(pointer);
  if (const ManagedPool* const known = pool_with_block(address)) [[likely]] {
    return describe(*known);
  }
  const std::shared_ptr<ManagedPool> pool = pool_holding(address);
  return pool != nullptr ? describe(*pool) : BlockOwner{};
}

void* allocate(std::size_t size, MemoryKind kind, const Queue& queue, std::size_t alignment) {
  const detail::QueueState& state = *Access::state(queue);
  ManagedPool* const pool =
      translate_errors([&] { return &PoolManager::default_pool(*state.device(), kind); });
  return detail::allocate_on(*pool, size, state, alignment);
}

[[gnu::flatten]] void deallocate(void* block, const Queue& queue) {
  with_pool_of(block, [&](ManagedPool& pool, Address address) {
    const detail::WarmCall call(pool, queue);
    if (!call.try_deallocate(block)) detail::deallocate_on(pool, address, call.queue());
  });
}

void deallocate_sync(void* block) {
  with_pool_of(block, [](ManagedPool& pool, Address address) { pool.deallocate_on_host(address); });
}

void record_use(void* block, const Queue& queue) {
  with_pool_of(block, [&](ManagedPool& pool, Address address) {
    detail::record_use_on(pool, address, *Access::state(queue));
  });
}

std::optional<PointerInfo> pointer_info(const void* pointer) {
  const auto address = reinterpret_cast<Address>(pointer);
  const std::shared_ptr<detail::RegionOwner> region = PoolManager::instance().owner_of(address);
  if (region == nullptr) return std::nullopt;
  const detail::RegionOwner::Home home = region->home_of(address);
  const std::optional<engine::Extent> block = region->block_at(address);
  // A block's padding is no part of it.
  if (home.device == nullptr || !block || !block->contains(address)) return std::nullopt;

  PointerInfo info{
      .kind = home.kind, .base = reinterpret_cast<void*>(block->address), .size = block->size};
  if (!detail::is_host(home.kind)) info.device = Access::handle<Device>(home.device);
  if (auto* const pool = dynamic_cast<ManagedPool*>(region.get())) {
    info.pool = Access::handle<Pool>(detail::make_state<detail::PoolState>(*pool));
  }
  return info;
}

}  // namespace streampool
