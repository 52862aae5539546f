// Checks commands as they are appended.
#include "test/level_zero/driver/commands.hpp"

#include <bit>
#include <limits>
#include <span>

#include "test/level_zero/driver/devices.hpp"
#include "test/level_zero/driver/engines.hpp"
#include "test/level_zero/driver/entry.hpp"
#include "test/level_zero/driver/memory.hpp"
#include "test/level_zero/driver/profile.hpp"

namespace streampool::test::ze {
namespace {

using Kind = Command::Kind;

constexpr ze_result_t kBadEvent = ZE_RESULT_ERROR_INVALID_SYNCHRONIZATION_OBJECT;

Event* event_for(const List& list, ze_event_handle_t handle) {
  Event& event = state().events.get(handle);
  require(event.pool->context == list.context, kBadEvent, "the event belongs to another context");
  require(list.device->is_among(event.pool->tiles), kBadEvent,
          "the event is not visible to the list's device");
  return &event;
}

void append(List& list, Command command, ze_event_handle_t signal = nullptr,
            std::uint32_t wait_count = 0, ze_event_handle_t* waits = nullptr) {
  require(!list.is_closed, "a command is appended to a closed list");
  require(wait_count == 0 || waits != nullptr, ZE_RESULT_ERROR_INVALID_SIZE,
          "events are counted but not listed");
  for (ze_event_handle_t wait : std::span(waits, wait_count)) {
    require(wait != signal, kBadEvent, "a command waits for its own signal");
    command.waits.push_back(event_for(list, wait));
  }
  if (signal != nullptr) command.signal = event_for(list, signal);
  // There are no command queues, so what a regular list records never runs.
  if (!list.is_immediate) return;
  if (const Event* event = command.signal; event != nullptr && event->resetters == 0) {
    require(!event->is_signaled && event->signalers == 0, kBadEvent,
            "a list signals an event twice without a reset");
  }
  submit(list, std::move(command));
  if (list.is_synchronous) drain(list, std::numeric_limits<std::uint64_t>::max());
}

void append_barrier(ze_command_list_handle_t list, ze_event_handle_t signal,
                    std::uint32_t wait_count, ze_event_handle_t* waits) {
  append(state().lists.get(list), {.kind = Kind::kBarrier}, signal, wait_count, waits);
}

void append_signal(ze_command_list_handle_t list, ze_event_handle_t event) {
  state().events.get(event);
  append(state().lists.get(list), {.kind = Kind::kEvent}, event);
}

void append_wait(ze_command_list_handle_t list, std::uint32_t count, ze_event_handle_t* events) {
  append(state().lists.get(list), {.kind = Kind::kWait}, nullptr, count, not_null(events));
}

void append_reset(ze_command_list_handle_t handle, ze_event_handle_t event) {
  List& list = state().lists.get(handle);
  append(list, {.kind = Kind::kEvent, .reset = event_for(list, event)});
}

Command make_copy(const List& list, void* to, const void* from, std::size_t size) {
  const Range target = Range::of(not_null(to), size);
  const Range source = Range::of(not_null(from), size);
  require(!target.overlaps(source), ZE_RESULT_ERROR_OVERLAPPING_REGIONS, "a copy overlaps itself");
  check_use(list, target, Use::kWrite);
  check_use(list, source, Use::kRead);
  return {.kind = Kind::kCopy,
          .target = as_seen_by(*list.device, target),
          .source = as_seen_by(*list.device, source)};
}

const Region* region_at(const void* pointer) {
  return state().regions.holding(reinterpret_cast<Address>(pointer));
}

bool is_pageable(const void* pointer) {
  return region_at(pointer) == nullptr &&
         state().imports.holding(reinterpret_cast<Address>(pointer)) == nullptr;
}

/// Whether Intel's driver would wait for the list, and then copy on the calling thread.
bool is_host_copy(const List& list, const void* to, const void* from, std::size_t size) {
  constexpr std::size_t kLargestWrite = std::size_t{10} << 20;
  constexpr std::size_t kLargestRead = std::size_t{64} << 10;
  const auto is_own_allocation = [&](const Region* region) {
    return region != nullptr && region->type == ZE_MEMORY_TYPE_DEVICE &&
           region->physical == nullptr && region->device->root == list.device->root;
  };
  return (is_pageable(from) && is_own_allocation(region_at(to)) && size <= kLargestWrite) ||
         (is_pageable(to) && is_own_allocation(region_at(from)) && size <= kLargestRead);
}

void append_copy(ze_command_list_handle_t handle, void* to, const void* from, std::size_t size,
                 ze_event_handle_t signal, std::uint32_t wait_count, ze_event_handle_t* waits) {
  List& list = state().lists.get(handle);
  Command copy = make_copy(list, to, from, size);
  const bool blocks = profile().host_copies && is_host_copy(list, to, from, size);
  if (!blocks && profile().staged_copies && wait_count == 0 && is_pageable(from) &&
      region_at(to) != nullptr) {
    const auto* bytes = static_cast<const std::byte*>(from);
    copy.bytes.assign(bytes, bytes + size);
    copy.source = Range::of(copy.bytes.data(), size);
  }
  append(list, std::move(copy), signal, wait_count, waits);
  if (blocks) drain(list, std::numeric_limits<std::uint64_t>::max());
}

void append_region_copy(ze_command_list_handle_t handle, void* to, const ze_copy_region_t* target,
                        std::uint32_t to_pitch, std::uint32_t /*to_slice_pitch*/, const void* from,
                        const ze_copy_region_t* source, std::uint32_t from_pitch,
                        std::uint32_t /*from_slice_pitch*/, ze_event_handle_t signal,
                        std::uint32_t wait_count, ze_event_handle_t* waits) {
  List& list = state().lists.get(handle);
  const std::uint32_t width = not_null(source)->width;
  for (const ze_copy_region_t* region : {not_null(target), source}) {
    require(region->originX + region->originY + region->originZ + region->depth == 0 &&
                region->height == 1 && region->width == width,
            "this driver copies no region but one whole row");
  }
  require(to_pitch >= width && from_pitch >= width, "a row is wider than its pitch");
  append(list, make_copy(list, to, from, width), signal, wait_count, waits);
}

Range known_range(const List& list, const void* pointer, std::size_t size, Use use) {
  const Range range = Range::of(not_null(pointer), size);
  if (!check_use(list, range, use)) {
    refuse(ZE_RESULT_ERROR_INVALID_ARGUMENT, "only a copy may use the process's ordinary memory");
  }
  return as_seen_by(*list.device, range);
}

void append_fill(ze_command_list_handle_t handle, void* pointer, const void* pattern,
                 std::size_t pattern_size, std::size_t size, ze_event_handle_t signal,
                 std::uint32_t wait_count, ze_event_handle_t* waits) {
  List& list = state().lists.get(handle);
  require(std::has_single_bit(pattern_size) &&
              pattern_size <= queue_group(list.ordinal).longest_pattern,
          ZE_RESULT_ERROR_INVALID_SIZE, "a pattern is too long, or is not a power of two");
  require(size % pattern_size == 0, ZE_RESULT_ERROR_INVALID_SIZE,
          "a fill's size is not a multiple of its pattern");
  const Range target = known_range(list, pointer, size, Use::kWrite);
  require(target.begin % pattern_size == 0, ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT,
          "a fill's address is not a multiple of its pattern");
  const auto* bytes = static_cast<const std::byte*>(not_null(pattern));
  append(list, {.kind = Kind::kFill, .target = target, .bytes = {bytes, bytes + pattern_size}},
         signal, wait_count, waits);
}

void append_prefetch(ze_command_list_handle_t handle, const void* pointer, std::size_t size) {
  List& list = state().lists.get(handle);
  append(list, {.kind = Kind::kHint, .target = known_range(list, pointer, size, Use::kHint)});
  ++state().totals.prefetches;
}

void append_advice(ze_command_list_handle_t handle, ze_device_handle_t device, const void* pointer,
                   std::size_t size, ze_memory_advice_t advice) {
  List& list = state().lists.get(handle);
  device_in(*list.context, device);
  // Later versions add two, which set and clear the host as the preferred location. Debian's driver
  // accepts them too.
  if (advice > ZE_MEMORY_ADVICE_BIAS_UNCACHED + 2)
    refuse(ZE_RESULT_ERROR_INVALID_ENUMERATION, "the advice is unknown");
  append(list, {.kind = Kind::kHint, .target = known_range(list, pointer, size, Use::kHint)});
  ++state().totals.advices;
}

}  // namespace

void add_append_entries(ze_command_list_dditable_t& table) {
  table.pfnAppendBarrier = kSoleEntry<append_barrier, "zeCommandListAppendBarrier">;
  table.pfnAppendSignalEvent = kSoleEntry<append_signal, "zeCommandListAppendSignalEvent">;
  table.pfnAppendWaitOnEvents = kSoleEntry<append_wait, "zeCommandListAppendWaitOnEvents">;
  table.pfnAppendEventReset = kSoleEntry<append_reset, "zeCommandListAppendEventReset">;
  table.pfnAppendMemoryCopy = kSoleEntry<append_copy, "zeCommandListAppendMemoryCopy">;
  table.pfnAppendMemoryCopyRegion =
      kSoleEntry<append_region_copy, "zeCommandListAppendMemoryCopyRegion">;
  table.pfnAppendMemoryFill = kSoleEntry<append_fill, "zeCommandListAppendMemoryFill">;
  table.pfnAppendMemoryPrefetch = kSoleEntry<append_prefetch, "zeCommandListAppendMemoryPrefetch">;
  table.pfnAppendMemAdvise = kSoleEntry<append_advice, "zeCommandListAppendMemAdvise">;
}

}  // namespace streampool::test::ze
