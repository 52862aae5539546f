// All that the driver knows. One mutex guards it, which every entry point holds.
#pragma once

#include <level_zero/ze_api.h>

#include <array>
#include <bitset>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "test/level_zero/counts.hpp"
#include "test/level_zero/driver/profile.hpp"
#include "test/level_zero/driver/rules.hpp"

namespace streampool::test::ze {

using Address = std::uintptr_t;
using Clock = std::chrono::steady_clock;

inline constexpr std::size_t kRoots = 2;
inline constexpr std::size_t kTilesPerRoot = 2;
inline constexpr std::size_t kLargestAllocation = std::size_t{4} << 30;
inline constexpr std::size_t kSmallPage = std::size_t{64} << 10;
inline constexpr std::size_t kLargePage = std::size_t{2} << 20;

inline std::size_t tile_bytes() { return std::size_t{profile().large ? 40U : 8U} << 30; }

/// As in Intel's driver for Linux.
constexpr std::size_t page_size_for(std::size_t size) {
  return size < kLargePage ? kSmallPage : kLargePage;
}

struct Range {
  Address begin = 0;
  std::size_t size = 0;

  static Range of(const void* pointer, std::size_t size) {
    return {reinterpret_cast<Address>(pointer), size};
  }
  [[nodiscard]] void* pointer() const { return reinterpret_cast<void*>(begin); }
  [[nodiscard]] Address end() const { return begin + size; }
  [[nodiscard]] bool holds(Range part) const {
    return part.begin >= begin && part.size <= size && part.begin - begin <= size - part.size;
  }
  [[nodiscard]] bool overlaps(Range other) const {
    return begin < other.end() && other.begin < end();
  }
};

/// A sub-device is one tile, and a root device is all of its sub-devices' tiles.
using Tiles = std::bitset<kRoots * kTilesPerRoot>;

struct Device {
  std::size_t root = 0;
  Tiles tiles;

  [[nodiscard]] bool is_root() const { return tiles.count() == kTilesPerRoot; }
  [[nodiscard]] bool is_among(Tiles others) const { return (tiles & ~others).none(); }
  [[nodiscard]] std::size_t total_bytes() const { return tiles.count() * tile_bytes(); }
};

struct Context {
  Tiles tiles;
};

struct EventPool {
  const Context* context = nullptr;
  Tiles tiles;
  bool is_host_visible = false;
  std::uint32_t capacity = 0;
  std::set<std::uint32_t> used_indices;
};

struct Event {
  EventPool* pool = nullptr;
  std::uint32_t index = 0;
  bool is_signaled = false;
  // Commands that have not finished, and host threads that are blocked.
  int waiters = 0;
  int signalers = 0;
  int resetters = 0;
  /// Someone has asked for the pending signal, so its command is held back no longer.
  bool is_wanted = false;
  /// A lost device was to signal it.
  bool is_doomed = false;
};

struct Command {
  enum class Kind : std::uint8_t { kCopy, kFill, kHint, kEvent, kWait, kBarrier };

  Kind kind = Kind::kEvent;
  Range target;
  Range source;
  /// A fill's pattern, or the source of a copy that has been read already.
  std::vector<std::byte> bytes;
  std::vector<Event*> waits;
  Event* signal = nullptr;
  Event* reset = nullptr;
  std::uint64_t serial = 0;
  Clock::time_point appended;
};

struct List {
  const Context* context = nullptr;
  const Device* device = nullptr;
  std::uint32_t ordinal = 0;
  std::uint32_t index = 0;
  bool is_immediate = false;
  bool is_in_order = false;
  bool is_synchronous = false;
  bool is_closed = false;
  bool is_running = false;
  int host_waiters = 0;
  /// Commands up to this serial are held back no longer.
  std::uint64_t wanted_through = 0;
  /// Oldest first. A command stays here while it runs.
  std::list<Command> pending;
};

struct Physical {
  const Context* context = nullptr;
  const Device* device = nullptr;
  Range in_file;
  bool is_charged = false;
  /// From its mapping until it is evicted. An unmap does not end that.
  bool is_resident = false;
  int mappings = 0;
};

/// An allocation or a mapping.
struct Region {
  Range range;
  const Context* context = nullptr;
  const Device* device = nullptr;
  ze_memory_type_t type = ZE_MEMORY_TYPE_UNKNOWN;
  std::uint64_t id = 0;
  bool is_write_combined = false;
  std::bitset<kRoots> resident_on;

  // Only a mapping has these.
  Physical* physical = nullptr;
  Range in_file;
  std::vector<ze_memory_access_attribute_t> access_by_small_page;
};

struct Reservation {
  Range range;
  const Context* context = nullptr;
  /// Intel's driver keeps only the one that was last given for any part.
  ze_memory_access_attribute_t access = ZE_MEMORY_ACCESS_ATTRIBUTE_NONE;
};

/// Where another root device sees a mapping's memory.
struct PeerView {
  Range range;
  const Context* context = nullptr;
};

struct Import {
  Range range;
};

/// Never the same twice, so that a stale handle is always caught.
std::uint64_t next_serial();

/// Live objects of one type, by handle. They do not move.
template <typename Handle, typename Object>
struct Objects : std::map<Handle, Object> {
  Handle add(Object object) {
    const auto handle = reinterpret_cast<Handle>(next_serial() << 4);
    this->emplace(handle, std::move(object));
    return handle;
  }

  Object& get(Handle handle) {
    require(handle != nullptr, ZE_RESULT_ERROR_INVALID_NULL_HANDLE, "a handle is null");
    const auto found = this->find(handle);
    require(found != this->end(), "a handle is destroyed, foreign or of another type");
    return found->second;
  }

  Handle handle_of(const Object* object) const {
    for (const auto& [handle, candidate] : *this) {
      if (&candidate == object) return handle;
    }
    return nullptr;
  }
};

/// Things with a `range`, by its first address.
template <typename Item>
struct Ranges : std::map<Address, Item> {
  Item* holding(Address address) {
    auto after = this->upper_bound(address);
    if (after == this->begin()) return nullptr;
    Item& item = (--after)->second;
    return address < item.range.end() ? &item : nullptr;
  }

  std::vector<Item*> overlapping(Range range) {
    std::vector<Item*> items;
    if (Item* first = holding(range.begin)) items.push_back(first);
    for (auto next = this->upper_bound(range.begin);
         next != this->end() && next->first < range.end(); ++next) {
      items.push_back(&next->second);
    }
    return items;
  }
};

struct State {
  std::mutex mutex;
  std::condition_variable_any work_arrived;
  std::condition_variable_any work_finished;

  Objects<ze_device_handle_t, Device> devices;
  Objects<ze_context_handle_t, Context> contexts;
  Objects<ze_command_list_handle_t, List> lists;
  Objects<ze_event_pool_handle_t, EventPool> event_pools;
  Objects<ze_event_handle_t, Event> events;
  Objects<ze_physical_mem_handle_t, Physical> physicals;
  Ranges<Region> regions;
  Ranges<Reservation> reservations;
  Ranges<Import> imports;
  /// By the root device that sees it, and the start of the mapping.
  std::map<std::pair<std::size_t, Address>, PeerView> peer_views;
  std::array<std::size_t, kRoots * kTilesPerRoot> charged_by_tile{};
  std::bitset<kRoots> lost_roots;
  /// Only the fields that count calls.
  Counts totals;
};

State& state();

void check_driver(ze_driver_handle_t driver);
const Device& device_in(const Context& context, ze_device_handle_t handle);
/// The tiles of the devices listed, or with an empty list all of `visible`.
Tiles tiles_of(std::uint32_t count, ze_device_handle_t* handles, Tiles visible);

}  // namespace streampool::test::ze
