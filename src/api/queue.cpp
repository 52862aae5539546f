#include "streampool/queue.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "pool/base/scope_guard.hpp"
#include "src/api/allocation.hpp"
#include "src/api/queue_calls.hpp"
#include "src/base/access.hpp"
#include "src/base/errors.hpp"
#include "src/runtime/pool_manager.hpp"
#include "src/runtime/queue_state.hpp"

namespace streampool {
namespace {

using detail::Access;
using detail::checked_extent;
using detail::DeviceState;
using detail::QueueState;
using detail::reject_argument;
using detail::translate_errors;
using engine::Extent;
using Pattern = std::span<const std::byte>;
using QueueKind = QueueState::QueueKind;

std::shared_ptr<QueueState> create(const std::shared_ptr<DeviceState>& device) {
  const engine::QueueHandle handle = device->queues().create_queue();
  engine::ScopeGuard creating([&] { device->queues().destroy_queue(handle); });
  std::shared_ptr<QueueState> state = QueueState::share(device, {handle}, QueueKind::kOwned);
  creating.dismiss();
  return state;
}

/// The stream may be destroyed first, and its handle come back as another's.
detail::QueueKey framework_key(engine::Backend& backend, engine::QueueHandle handle,
                               std::string_view framework) {
  detail::QueueKey key{.handle = handle, .framework = std::string(framework)};
  key.identity = backend.queues().identify(handle);
  if (!key.identity && backend.captures() != nullptr) {
    key.capture = backend.captures()->capture_of(handle);
  }
  return key;
}

/// A fill that the driver cannot do copies about this much from the host, then doubles it in place.
constexpr std::size_t kFillSeed = 64 * engine::kKiB;

enum class Use { kCopy, kFill, kHint };

/// Refuses memory that the driver would fault on, which on CUDA ends the process's use of the
/// device. Memory that is not the library's goes unchecked.
void check_memory(DeviceState& device, Extent memory, Use use) {
  const auto region = detail::PoolManager::instance().owner_of(memory.address);
  if (region == nullptr) return;
  const auto [kind, owner] = region->home_of(memory.address);
  if (owner == nullptr) return;
  if (use == Use::kHint && !detail::is_shared(kind)) {
    reject_argument("wrong kind: hints are for shared memory, and {:#x} is {} memory",
                    memory.address, to_string(kind));
  }
  if (device.reaches(*owner, kind)) return;
  const detail::BackendTraits& theirs = owner->traits();
  const bool is_on_host =
      theirs.is_host_memory || (!theirs.is_simulated && kind != MemoryKind::device);
  const bool is_copied = is_on_host || &owner->family() == &device.family() ||
                         (owner->kind() == device.kind() && theirs.copies_between_families);
  if (use == Use::kCopy ? is_copied : is_on_host && device.traits().is_host_memory) return;
  reject_argument("the memory at {:#x} belongs to another device: {} has no access to {}",
                  memory.address, device.label(), owner->label());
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
  detail::ManagedPool& staging = detail::PoolManager::instance().builtin_pool(
      detail::PoolDescriptor::Owner::kStaging, device, MemoryKind::host);
  const std::size_t seed_size =
      std::min(memory.size, std::max(pattern.size(), kFillSeed - (kFillSeed % pattern.size())));
  {
    auto* const seed = static_cast<std::byte*>(
        detail::allocate_on_host(staging, seed_size, engine::kMinAlignment));
    const auto seed_address = reinterpret_cast<engine::Address>(seed);
    const engine::ScopeGuard allocating(
        [&] { detail::deallocate_on(staging, seed_address, queue); });
    for (std::size_t done = 0; done < seed_size && !device.traits().is_simulated;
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
  return detail::row_for("location", location,
                         std::array{engine::Place::kDevice, engine::Place::kHost});
}

engine::Advice to_engine(Advice advice) {
  using enum engine::Advice;
  return detail::row_for("advice", advice,
                         std::array{kReadMostly, kPreferDevice, kPreferHost, kAccessedByDevice,
                                    kAccessedByHost, kNonAtomicMostly, kCached, kUncached});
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

Queue::Queue(const Device& device)
    : state_(translate_errors([&] { return create(Access::state(device)); })) {}

Queue Queue::wrap(const Device& device, void* native_queue) {
  const std::shared_ptr<DeviceState>& state = Access::state(device);
  const auto handle = state->queues().canonical(std::bit_cast<engine::QueueHandle>(native_queue));
  return Queue(translate_errors([&] {
    state->queues().check_queue(handle);
    // A capture that is under way may not have been announced.
    const bool is_capturing =
        state->backend().captures() != nullptr && !state->queues().identify(handle);
    return is_capturing && !state->family().engine().is_capture_announced()
               ? detail::make_state<QueueState>(state, detail::QueueKey{handle}, QueueKind::kRaw)
               : QueueState::share(state, {handle}, QueueKind::kBorrowed);
  }));
}

Queue Queue::wrap_for_framework(const Device& device, void* native_queue,
                                std::string_view framework) {
  const std::shared_ptr<DeviceState>& state = Access::state(device);
  const auto handle = state->queues().canonical(std::bit_cast<engine::QueueHandle>(native_queue));
  return Queue(translate_errors([&] {
    state->queues().check_queue(handle);
    // A backend may know a queue's identity only while it has borrowed the queue.
    state->queues().borrow_queue(handle);
    const engine::ScopeGuard borrowing([&] { state->queues().return_queue(handle); });
    return QueueState::share(state, framework_key(state->backend(), handle, framework),
                             QueueKind::kFramework);
  }));
}

Device Queue::device() const { return Access::handle<Device>(state_->device()); }

void* Queue::native() const noexcept { return std::bit_cast<void*>(state_->handle()); }

void Queue::submit(std::function<void()> task) const {
  if (!task) reject_argument("the task is empty");
  translate_errors([&] { state_->device()->queues().submit(state_->handle(), std::move(task)); });
}

void Queue::submit_native(const std::function<void(void*)>& enqueue) const {
  if (!enqueue) reject_argument("the function is empty");
  translate_errors([&] {
    state_->device()->queues().submit_native(state_->handle(), [&] { enqueue(native()); });
  });
}

void Queue::copy(void* to, const void* from, std::size_t size) const {
  if (size == 0) return;
  const Extent target = checked_extent("the destination", to, size);
  const Extent source = checked_extent("the source", from, size);
  if (target.overlaps(source)) reject_argument("the source and the destination overlap");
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
    reject_argument("the size, {}, is not a multiple of the pattern's, {}", size, pattern_size);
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

Event Queue::record() const {
  return Access::handle<Event>(translate_errors(
      [&] { return detail::make_state<detail::EventState>(state_->device(), state_->resolve()); }));
}

void Queue::wait(const Event& event) const {
  const detail::EventState& awaited = *Access::state(event);
  translate_errors([&] {
    detail::check_can_wait(*state_->device(), awaited);
    state_->device()->queues().wait(state_->handle(), awaited.handle());
    const detail::ResolvedQueue on = state_->resolve();
    if (!on.is_capturing) on.timeline.learn(awaited.history());
  });
}

void Queue::synchronize() const {
  translate_errors([&] {
    const detail::ResolvedQueue on = state_->resolve();
    if (on.is_capturing) reject_argument("a capturing queue cannot be synchronized");
    on.timeline.synchronize();
    detail::PoolManager::instance().release_excess(*state_->device());
  });
}

}  // namespace streampool
