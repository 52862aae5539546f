#include "test/level_zero/driver/state.hpp"

#include <span>

namespace streampool::test::ze {
namespace {

State* make_state() {
  auto* result = new State;
  for (std::size_t root = 0; root < kRoots; ++root) {
    Tiles all;
    for (std::size_t tile = root * kTilesPerRoot; tile < (root + 1) * kTilesPerRoot; ++tile) {
      result->devices.add({.root = root, .tiles = Tiles().set(tile)});
      all.set(tile);
    }
    result->devices.add({.root = root, .tiles = all});
  }
  return result;
}

void count_memory(Counts& counts) {
  for (const auto& [address, region] : state().regions) {
    if (region.physical != nullptr) {
      ++counts.mappings;
      continue;
    }
    if (region.type == ZE_MEMORY_TYPE_DEVICE) counts.device_bytes += region.range.size;
    if (region.type == ZE_MEMORY_TYPE_HOST) counts.host_bytes += region.range.size;
    if (region.type == ZE_MEMORY_TYPE_SHARED) counts.shared_bytes += region.range.size;
    if (region.is_write_combined) counts.write_combined_bytes += region.range.size;
  }
  for (const auto& [handle, page] : state().physicals) {
    counts.physical_bytes += page.in_file.size;
    if (page.is_resident && page.mappings == 0) ++counts.resident_without_address;
  }
  for (const auto& [address, held] : state().reservations) counts.reserved_bytes += held.range.size;
  for (const std::size_t bytes : state().charged_by_tile) counts.resident_bytes += bytes;
  counts.peer_views = state().peer_views.size();
  counts.imported_ranges = state().imports.size();
}

}  // namespace

std::uint64_t next_serial() {
  static std::uint64_t last = 0x7e57'0000'0000;
  return ++last;
}

State& state() {
  // Never destroyed, since the engines and the program's static destructors use it to the end.
  static State* const result = make_state();
  return *result;
}

const Device& device_in(const Context& context, ze_device_handle_t handle) {
  const Device& device = state().devices.get(handle);
  require(device.is_among(context.tiles), "the device is not visible to the context");
  return device;
}

Tiles tiles_of(std::uint32_t count, ze_device_handle_t* handles, Tiles visible) {
  if (count == 0) return visible;
  require(handles != nullptr, ZE_RESULT_ERROR_INVALID_SIZE, "devices are counted but not listed");
  Tiles tiles;
  for (ze_device_handle_t handle : std::span(handles, count)) {
    tiles |= device_in({visible}, handle).tiles;
  }
  return tiles;
}

extern "C" [[gnu::visibility("default")]] void ze_test_driver_count(Counts* counts) {
  const std::scoped_lock lock(state().mutex);
  *counts = state().totals;
  counts->contexts = state().contexts.size();
  counts->lists = state().lists.size();
  for (const auto& [handle, list] : state().lists) counts->pending_commands += list.pending.size();
  counts->event_pools = state().event_pools.size();
  counts->events = state().events.size();
  counts->violations = violation_count();
  count_memory(*counts);
}

}  // namespace streampool::test::ze
