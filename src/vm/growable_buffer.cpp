#include "streampool/growable_buffer.hpp"

#include <algorithm>
#include <tuple>
#include <utility>
#include <vector>

#include "src/base/errors.hpp"
#include "src/vm/mapping_users.hpp"
#include "src/vm/states.hpp"
#include "streampool/virtual_memory.hpp"

namespace streampool {
namespace detail {

struct GrowableBufferState {
  AddressRange range;
  std::size_t step = 0;
  std::size_t max_size = 0;
  MappingUsers users;

  /// Side by side from the start of the range.
  std::vector<Mapping> pieces;
  std::size_t capacity = 0;
  std::size_t size = 0;
};

}  // namespace detail

namespace {

using State = detail::GrowableBufferState;

/// The host's own pages would soon use up the mappings that the kernel allows a process.
constexpr std::size_t kSmallestPiece = 2 * engine::kMiB;
/// Mapping costs by the piece, but a piece goes back only whole.
constexpr std::size_t kLargestPiece = 32 * engine::kMiB;

std::unique_ptr<State> reserve(std::size_t max_size, const Queue& queue) {
  const Device device = queue.device();
  detail::check_size("the buffer's max_size", max_size);
  const std::size_t step =
      std::max(virtual_memory_info(device).recommended_granularity, kSmallestPiece);
  auto state =
      std::make_unique<State>(State{.range = AddressRange(device, engine::round_up(max_size, step)),
                                    .step = step,
                                    .max_size = max_size,
                                    .users = detail::MappingUsers(device.backend())});
  state->users.add(queue);
  return state;
}

void drop_last_piece(State& state) {
  const std::size_t size = state.pieces.back().size();
  state.pieces.back().unmap();
  state.pieces.pop_back();
  state.capacity -= size;
}

void grow(State& state, std::size_t capacity) {
  const Device device = state.range.device();
  // Otherwise a hopeless request would take all the memory, piece by piece, before it failed.
  if (const std::size_t missing = capacity - state.capacity; missing > kLargestPiece) {
    if (const MemoryInfo info = device.memory_info(); missing > info.free_bytes) {
      detail::throw_out_of_memory(
          "out of memory: the buffer needs {} bytes more; the device has {} free of {}", missing,
          info.free_bytes, info.total_bytes);
    }
  }
  const std::size_t old_capacity = state.capacity;
  try {
    while (state.capacity < capacity) {
      const std::size_t size =
          std::min(capacity - state.capacity, std::max(kLargestPiece, state.step));
      state.pieces.emplace_back(state.range, state.capacity, PhysicalMemory(device, size));
      state.capacity += size;
    }
  } catch (...) {
    // No work can know of these pieces yet, so there is none to wait for.
    while (state.capacity > old_capacity) drop_last_piece(state);
    throw;
  }
}

detail::DeviceState& device_of(const State& state) {
  return *detail::Access::state(state.range)->device();
}

bool has_spare_piece(const State& state) {
  return !state.pieces.empty() && state.capacity - state.pieces.back().size() >= state.size;
}

}  // namespace

GrowableBuffer::GrowableBuffer() noexcept = default;

GrowableBuffer::GrowableBuffer(std::size_t max_size, const Queue& queue)
    : state_(reserve(max_size, queue)) {}

GrowableBuffer::GrowableBuffer(GrowableBuffer&& other) noexcept = default;

GrowableBuffer& GrowableBuffer::operator=(GrowableBuffer&& other) noexcept {
  GrowableBuffer replaced(std::move(other));
  std::swap(state_, replaced.state_);
  return *this;
}

GrowableBuffer::~GrowableBuffer() { reset(); }

void* GrowableBuffer::start() const noexcept {
  return state_ != nullptr ? state_->range.data() : nullptr;
}

std::size_t GrowableBuffer::size() const noexcept { return state_ != nullptr ? state_->size : 0; }

std::size_t GrowableBuffer::capacity() const noexcept {
  return state_ != nullptr ? state_->capacity : 0;
}

std::size_t GrowableBuffer::max_size() const noexcept {
  return state_ != nullptr ? state_->max_size : 0;
}

void GrowableBuffer::resize(std::size_t size) {
  if (size > max_size()) {
    detail::reject_argument("size {} is more than the buffer's max_size, {}{}", size, max_size(),
                            state_ != nullptr ? "" : ": it was reset, moved from or never made");
  }
  if (state_ == nullptr) return;
  device_of(*state_).check_is_own();
  if (size > state_->capacity) grow(*state_, engine::round_up(size, state_->step));
  state_->size = size;
  detail::Access::state(state_->range)->set_block_size(size);
}

void GrowableBuffer::shrink_to_fit() {
  if (state_ == nullptr || !has_spare_piece(*state_)) return;
  device_of(*state_).check_is_own();
  state_->users.await();
  while (has_spare_piece(*state_)) drop_last_piece(*state_);
}

void GrowableBuffer::record_use(const Queue& queue) {
  if (state_ != nullptr && !device_of(*state_).is_inherited()) state_->users.add(queue);
}

void GrowableBuffer::reset() noexcept {
  detail::logging_failure("freeing a growable buffer", [&] {
    if (state_ == nullptr || device_of(*state_).is_inherited()) return;
    resize(0);
    shrink_to_fit();
    state_.reset();
  });
  // If that failed, work may still be using the memory: a leak is the lesser harm.
  std::ignore = state_.release();
}

}  // namespace streampool
