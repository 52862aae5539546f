#include "streampool/pool.hpp"

#include <algorithm>
#include <bit>
#include <exception>
#include <utility>

#include "src/api/allocation.hpp"
#include "src/api/queue_calls.hpp"
#include "src/api/snapshots.hpp"
#include "src/api/warm_calls.hpp"
#include "src/base/access.hpp"
#include "src/base/errors.hpp"
#include "src/runtime/pool_manager.hpp"

namespace streampool {
namespace {

using detail::Access;
using detail::ManagedPool;
using detail::PoolManager;
using detail::PoolState;
using detail::translate_errors;

std::shared_ptr<PoolState> open(const Device& device, const detail::PoolRequest& request) {
  std::shared_ptr<PoolState> handle;
  const auto take = [&](ManagedPool& pool) { handle = detail::make_state<PoolState>(pool); };
  translate_errors([&] { PoolManager::instance().open(*Access::state(device), request, take); });
  return handle;
}

void check_not_external(const PoolState& pool, std::string_view what) {
  if (pool.engine().stack().external() != nullptr) {
    detail::reject_unsupported("a pool over the program's own memory has that as its {}", what);
  }
}

}  // namespace

Pool::Pool(const Device& device, MemoryKind kind, std::string_view knobs)
    : state_(open(device, {.kind = kind, .knobs = knobs})) {}

Pool::Pool(const Device& device, MemoryKind kind, const Budget& budget, std::string_view knobs)
    : state_(open(device, {.kind = kind, .knobs = knobs, .budget = Access::state(budget)})) {}

Pool Pool::over(const Device& device, MemoryKind kind, void* memory, std::size_t size,
                std::string_view knobs) {
  const engine::Extent external = detail::checked_extent("the memory", memory, size);
  return Pool(open(device, {.kind = kind, .knobs = knobs, .external = external}));
}

MemoryKind Pool::kind() const noexcept { return state_->unchecked_engine().kind(); }

bool Pool::is_read_only() const noexcept {
  return state_->unchecked_engine().descriptor().is_read_only;
}

Device Pool::device() const { return Access::handle<Device>(state_->device()); }

[[gnu::flatten]] void* Pool::allocate(std::size_t size, const Queue& queue,
                                      std::size_t alignment) const {
  return detail::WarmCall(*this, queue).allocate(size, alignment);
}

void* Pool::try_allocate(std::size_t size, const Queue& queue,
                         std::size_t alignment) const noexcept {
  try {
    return allocate(size, queue, alignment);
  } catch (const std::bad_alloc&) {
    return nullptr;
  } catch (const std::exception& failure) {
    detail::log_failure("try_allocate", failure);
    return nullptr;
  }
}

void* Pool::allocate_sync(std::size_t size, std::size_t alignment) const {
  if (!detail::needs_memory(size, alignment)) return nullptr;
  return detail::allocate_on_host(state_->engine(), size, alignment);
}

[[gnu::flatten]] void Pool::deallocate(void* block, const Queue& queue) const {
  const detail::WarmCall call(*this, queue);
  if (!call.try_deallocate(block) && block != nullptr) [[unlikely]] {
    detail::deallocate_on(call.pool(), std::bit_cast<engine::Address>(block), call.queue());
  }
}

void Pool::deallocate_sync(void* block) const {
  if (block == nullptr || state_->device()->is_inherited()) return;
  translate_errors(
      [&] { state_->engine().deallocate_on_host(std::bit_cast<engine::Address>(block)); });
}

void Pool::record_use(void* block, const Queue& queue) const {
  if (block == nullptr) return;
  detail::record_use_on(state_->unchecked_engine(), std::bit_cast<engine::Address>(block),
                        *Access::state(queue));
}

void Pool::set_tag(void* block, std::string_view tag) const {
  constexpr std::size_t kMaxTagBytes = 256;
  if (tag.size() > kMaxTagBytes) {
    detail::reject_argument("the tag has {} bytes, and may have 256", tag.size());
  }
  if (std::ranges::any_of(tag, [](unsigned char byte) { return byte < ' ' || byte == 0x7F; })) {
    detail::reject_argument("the tag has a control character, such as a line end");
  }
  if (block == nullptr) return;
  translate_errors([&] { state_->engine().set_tag(std::bit_cast<engine::Address>(block), tag); });
}

std::size_t Pool::trim_to(std::size_t reserved_bytes) const {
  return translate_errors([&] { return state_->engine().trim_to(reserved_bytes); }).released_bytes;
}

std::size_t Pool::limit() const noexcept {
  return state_->unchecked_engine().core().quota().limit();
}

void Pool::set_limit(std::size_t limit) const {
  check_not_external(*state_, "limit");
  ManagedPool& pool = state_->engine();
  translate_errors([&] {
    pool.set_limit(limit);
    engine::Budget* const shared = pool.core().quota().budget();
    if (pool.is_builtin() && shared != nullptr) shared->set_limit(limit);
  });
}

std::size_t Pool::release_threshold() const noexcept {
  return state_->unchecked_engine().release_threshold();
}

void Pool::set_release_threshold(std::size_t threshold) const {
  check_not_external(*state_, "release threshold");
  state_->engine().set_release_threshold(threshold);
}

std::optional<std::size_t> Pool::max_pending() const noexcept {
  return state_->unchecked_engine().core().monitor().load().max_pending;
}

void Pool::set_max_pending(std::optional<std::size_t> bytes) const {
  state_->engine().core().monitor().set_max_pending(bytes);
}

void Pool::set_out_of_memory_handler(std::function<bool(std::size_t)> handler) const {
  state_->engine().set_out_of_memory_handler(std::move(handler));
}

PoolStats Pool::stats() const { return detail::stats_of(state_->engine()); }

Snapshot Pool::snapshot(SnapshotDetail detail) const {
  if (detail != SnapshotDetail::counts && detail != SnapshotDetail::blocks) {
    detail::reject_enum("detail", static_cast<int>(detail));
  }
  return detail::snapshot_of(state_->engine(), detail);
}

void Pool::reset_peaks() const { state_->engine().reset_peaks(); }

bool Pool::operator==(const Pool& other) const noexcept {
  return &state_->unchecked_engine() == &other.state_->unchecked_engine();
}

std::vector<Pool> all_pools() {
  std::vector<std::shared_ptr<PoolState>> handles;
  // The vector grows first: a handle dropped inside `for_each` would deadlock on the manager.
  PoolManager::instance().for_each([&](ManagedPool& pool) {
    std::shared_ptr<PoolState>& handle = handles.emplace_back();
    handle = detail::make_state<PoolState>(pool);
  });
  std::ranges::sort(handles, {},
                    [](const auto& handle) { return handle->unchecked_engine().number(); });
  std::vector<Pool> pools;
  for (const auto& handle : handles) {
    if (handle->device() != nullptr) pools.push_back(Access::handle<Pool>(handle));
  }
  return pools;
}

}  // namespace streampool
