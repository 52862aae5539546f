// What allocations, mappings, imports and commands share.
#pragma once

#include <cstddef>

#include "test/level_zero/driver/state.hpp"

namespace streampool::test::ze {

/// Fresh memory starts with this many bytes of kPoison, so that nothing relies on zeros. The rest
/// stays untouched, and costs nothing.
inline constexpr std::size_t kPoisonedBytes = 4096;
inline constexpr int kPoison = 0xa5;

// In allocations.cpp.

/// Lazily committed. Empty if the process has no room.
Range map_anonymous(std::size_t size, std::size_t alignment, int protection, const void* hint);
void drop_allocations_of(const Context& context);

// In virtual_memory.cpp.

/// Maps part of the file behind physical memory, at `start` or else anywhere.
Range map_file(void* start, Range in_file, int protection);
void drop_virtual_memory_of(const Context& context);

// In peer_views.cpp.

bool needs_view(const Device& device, const Region& region);
/// Makes one unless there is one for that address, however old.
Range view_of(const Device& device, const Region& mapping);
/// The addresses that a command of the device works on when it is given `range`.
Range as_seen_by(const Device& device, Range range);
void drop_views_at(Address start);
void drop_views_of(const Context& context);

// In residency.cpp.

/// Takes room on the device's tiles, or refuses.
void charge(const Device& device, std::size_t size);
void refund(const Device& device, std::size_t size);
void make_resident(ze_context_handle_t context, ze_device_handle_t device, void* pointer,
                   std::size_t size);
void evict(ze_context_handle_t context, ze_device_handle_t device, void* pointer, std::size_t size);

enum class Use : std::uint8_t { kRead, kWrite, kHint };

/// Dies unless the list's device may so use the range. False for the process's ordinary memory.
bool check_use(const List& list, Range range, Use use);
/// Whether the process has all of the range mapped.
bool is_in_process(Range range);

}  // namespace streampool::test::ze
