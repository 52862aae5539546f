// Queue's work on memory.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>

#include "pool/base/scope_guard.hpp"
#include "src/access.hpp"
#include "src/allocation.hpp"
#include "src/errors.hpp"
#include "src/pool_manager.hpp"
#include "src/queue_calls.hpp"
#include "src/queue_state.hpp"
#include "streampool/queue.hpp"

namespace streampool {
namespace {

using detail::checked_extent;
using detail::DeviceState;
using detail::QueueState;
using detail::reject_argument;
using detail::translate_errors;
using engine::Extent;
using Pattern = std::span<const std::byte>;

/// A fill that the driver cannot do starts with about so much, and doubles it.
constexpr std::size_t kFillSeed = 64 * engine::kKiB;

enum class Use { kCopy, kFill, kHint };

/// A driver would fault on these, and on CUDA that ends the process's use of the device. Memory
/// that is not the library's is left to it.
void check_memory(DeviceState& device, Extent memory, Use use) {
  const auto holder = detail::PoolManager::instance().holder_of(memory.address);
  if (holder == nullptr) return;
  const auto [kind, owner] = holder->home_of(memory.address);
  if (owner == nullptr) return;
  if (use == Use::kHint && !detail::is_shared(kind)) {
    reject_argument(fmt::format("wrong kind: hints are for shared memory, and {:#x} is {} memory",
                                memory.address, to_string(kind)));
  }
  if (device.reaches(*owner, kind)) return;
  const bool is_on_host = owner->kind() == Backend::host ||
                          (owner->kind() != Backend::sim && kind != MemoryKind::device);
  const bool is_copied = is_on_host || &owner->family() == &device.family() ||
                         (owner->kind() == Backend::cuda && device.kind() == Backend::cuda);
  if (use == Use::kCopy ? is_copied : is_on_host && device.kind() == Backend::host) return;
  reject_argument(
      fmt::format("the memory at {:#x} belongs to another device: {} has no access to {}",
                  memory.address, device.label(), owner->label()));
}

/// The shortest pattern that repeats to the same bytes, of those that halving gives.
Pattern shorten(Pattern pattern) {
  while (pattern.size() % 2 == 0 &&
         std::ranges::equal(pattern.first(pattern.size() / 2), pattern.last(pattern.size() / 2))) {
    pattern = pattern.first(pattern.size() / 2);
  }
  return pattern;
}

void fill_by_copies(const QueueState& queue, Extent memory, Pattern pattern) {
  DeviceState& device = *queue.device();
  engine::CommandProvider& commands = engine::commands_of(device.backend());
  // Pinned, since a copy from ordinary memory may wait for the queue.
  detail::ManagedPool& staging = detail::PoolManager::instance().standing_pool(
      detail::PoolDescriptor::Owner::kStaging, device, MemoryKind::host);
  const std::size_t seed_size =
      std::min(memory.size, std::max(pattern.size(), kFillSeed - (kFillSeed % pattern.size())));
  {
    auto* const seed = static_cast<std::byte*>(detail::allocate_or_throw(
        staging, seed_size, engine::kMinAlignment, staging.home().engine().timelines().host()));
    const auto seed_address = reinterpret_cast<engine::Address>(seed);
    const engine::ScopeGuard allocating(
        [&] { detail::deallocate_on(staging, seed_address, queue); });
    for (std::size_t done = 0; done < seed_size && device.kind() != Backend::sim;
         done += pattern.size()) {
      std::memcpy(seed + done, pattern.data(), pattern.size());
    }
    commands.copy(queue.handle(), memory.address, seed_address, seed_size);
  }
  for (std::size_t done = seed_size; done < memory.size; done *= 2) {
    commands.copy(queue.handle(), memory.address + done, memory.address,
                  std::min(done, memory.size - done));
  }
}

engine::Place to_engine(Location location) {
  switch (location) {
    case Location::device:
      return engine::Place::kDevice;
    case Location::host:
      return engine::Place::kHost;
  }
  detail::reject_enum("location", static_cast<int>(location));
}

engine::Advice to_engine(Advice advice) {
  switch (advice) {
    case Advice::read_mostly:
      return engine::Advice::kReadMostly;
    case Advice::prefer_device:
      return engine::Advice::kPreferDevice;
    case Advice::prefer_host:
      return engine::Advice::kPreferHost;
    case Advice::accessed_by_device:
      return engine::Advice::kAccessedByDevice;
    case Advice::accessed_by_host:
      return engine::Advice::kAccessedByHost;
    case Advice::non_atomic_mostly:
      return engine::Advice::kNonAtomicMostly;
    case Advice::cached:
      return engine::Advice::kCached;
    case Advice::uncached:
      return engine::Advice::kUncached;
  }
  detail::reject_enum("advice", static_cast<int>(advice));
}

template <typename Hint>
void give_hint(DeviceState& device, const void* memory, std::size_t size, Hint hint) {
  if (size == 0) return;
  const Extent extent = checked_extent("the memory", memory, size);
  translate_errors([&] {
    check_memory(device, extent, Use::kHint);
    hint(engine::commands_of(device.backend()), extent);
  });
}

}  // namespace

void Queue::copy(void* to, const void* from, std::size_t size) const {
  if (size == 0) return;
  const Extent target = checked_extent("the destination", to, size);
  const Extent source = checked_extent("the source", from, size);
  if (target.overlaps(source)) {
    reject_argument("the source and the destination overlap");
  }
  DeviceState& device = *state_->device();
  translate_errors([&] {
    check_memory(device, target, Use::kCopy);
    check_memory(device, source, Use::kCopy);
    device.family().imports().copy(engine::commands_of(device.backend()), state_->handle(), target,
                                   source.address);
  });
}

void Queue::fill(void* to, const void* pattern, std::size_t pattern_size, std::size_t size) const {
  checked_extent("the pattern", pattern, pattern_size);
  if (size == 0) return;
  const Extent memory = checked_extent("the destination", to, size);
  if (pattern_size == 0 || size % pattern_size != 0) {
    reject_argument(
        fmt::format("the size, {}, is not a multiple of the pattern's, {}", size, pattern_size));
  }
  const Pattern period = shorten({static_cast<const std::byte*>(pattern), pattern_size});
  translate_errors([&] {
    check_memory(*state_->device(), memory, Use::kFill);
    engine::CommandProvider& commands = engine::commands_of(state_->device()->backend());
    if (std::has_single_bit(period.size()) && period.size() <= commands.largest_fill_pattern() &&
        memory.address % period.size() == 0) {
      commands.fill(state_->handle(), memory, period);
    } else {
      fill_by_copies(*state_, memory, period);
    }
  });
}

void Queue::prefetch(const void* memory, std::size_t size, Location to) const {
  give_hint(*state_->device(), memory, size,
            [&, place = to_engine(to)](engine::CommandProvider& commands, Extent extent) {
              commands.prefetch(state_->handle(), extent, place);
            });
}

void Queue::advise(const void* memory, std::size_t size, Advice advice, bool holds) const {
  give_hint(*state_->device(), memory, size,
            [&, hint = to_engine(advice)](engine::CommandProvider& commands, Extent extent) {
              commands.advise(state_->handle(), extent, hint, holds);
            });
}

}  // namespace streampool
