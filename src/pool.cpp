#include "streampool/pool.hpp"

#include <bit>
#include <exception>
#include <utility>

#include "src/allocation.hpp"
#include "src/errors.hpp"
#include "src/state.hpp"

namespace streampool {
namespace {

using detail::Access;
using detail::PoolState;
using detail::publicly;

std::shared_ptr<PoolState> open(const Device& device, std::string_view knobs,
                                const std::shared_ptr<engine::Budget>& budget) {
  const std::shared_ptr<detail::DeviceState>& state = Access::state(device);
  return publicly(
      [&] { return std::make_shared<PoolState>(state, state->open_pool(knobs, budget), false); });
}

template <typename Call>
decltype(auto) on_queue(const PoolState& pool, const Queue& queue, Call call) {
  const detail::QueueState& state = *Access::state(queue);
  if (state.device() != pool.device()) [[unlikely]] {
    detail::reject_other_device();
  }
  return publicly([&] { return state.with_timeline(call); });
}

}  // namespace

Pool::Pool(const Device& device, std::string_view knobs) : state_(open(device, knobs, nullptr)) {}

Pool::Pool(const Device& device, const Budget& budget, std::string_view knobs)
    : state_(open(device, knobs, Access::state(budget))) {}

Device Pool::device() const { return Access::handle<Device>(state_->device()); }

[[gnu::flatten]] void* Pool::allocate(std::size_t size, const Queue& queue,
                                      std::size_t alignment) const {
  if (!detail::needs_memory(size, alignment)) return nullptr;
  return on_queue(*state_, queue,
                  [pool = &state_->engine(), size, alignment](engine::Timeline& timeline) {
                    return detail::allocate_or_throw(*pool, size, alignment, timeline);
                  });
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

[[gnu::flatten]] void Pool::deallocate(void* block, const Queue& queue) const {
  if (block == nullptr) return;
  on_queue(*state_, queue, [pool = &state_->engine(), block](engine::Timeline& timeline) {
    pool->deallocate(std::bit_cast<engine::Address>(block), timeline);
  });
}

void Pool::record_use(void* block, const Queue& queue) const {
  if (block == nullptr) return;
  on_queue(*state_, queue, [&](engine::Timeline& timeline) {
    state_->engine().record_use(std::bit_cast<engine::Address>(block), timeline);
  });
}

std::size_t Pool::trim_to(std::size_t reserved_bytes) const {
  return publicly([&] { return state_->engine().supply().trim_to(reserved_bytes); }).released_bytes;
}

std::size_t Pool::limit() const noexcept { return state_->engine().supply().quota().limit(); }

void Pool::set_limit(std::size_t limit) const {
  publicly([&] { state_->engine().supply().set_limit(limit); });
}

void Pool::on_out_of_memory(std::function<bool(std::size_t)> handler) const {
  state_->engine().set_out_of_memory_handler(std::move(handler));
}

PoolStats Pool::stats() const {
  const engine::Stats stats = state_->engine().stats();
  return {.allocated_bytes = stats.allocated_bytes,
          .reserved_bytes = stats.reserved_bytes,
          .peak_reserved_bytes = stats.peak_reserved_bytes,
          .driver_calls = stats.driver_calls,
          .stitches = stats.stitches,
          .waits = stats.waits};
}

bool Pool::operator==(const Pool& other) const noexcept {
  return &state_->engine() == &other.state_->engine();
}

}  // namespace streampool
