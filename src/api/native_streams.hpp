#pragma once

#include <bit>
#include <cstddef>

#include "src/api/allocation.hpp"
#include "src/base/access.hpp"
#include "src/runtime/pool_state.hpp"
#include "src/runtime/queue_state.hpp"
#include "streampool/pool.hpp"

namespace streampool::detail {

/// A driver's queue handle, and what is known of it for the length of one call.
struct NativeStream {
  engine::QueueHandle handle{};
  /// Null unless the program has promised it.
  const Queue* queue = nullptr;
  /// Null unless the caller has pinned it, with `find_raw`.
  engine::Timeline* timeline = nullptr;
};

/// A pool's calls on native queue handles. A promised one goes by its Queue, and any other straight
/// to the engine, whose errors are left for the caller to translate.
class NativeStreams {
 public:
  /// `pool` serves `device`, and outlives this. With `outlive_pool`, every handle is taken to make
  /// a Queue's promises for good.
  NativeStreams(const Pool& pool, DeviceState& device, bool outlive_pool)
      : pool_(pool),
        engine_(Access::state(pool)->unchecked_engine()),
        device_(device),
        outlive_pool_(outlive_pool) {}

  /// Null unless streams outlive the pool, and this one is known. It takes no lock, and may miss.
  [[nodiscard]] engine::Timeline* find_lasting(engine::QueueHandle handle) const {
    return outlive_pool_ ? device_.unchecked_timelines().find_lasting(handle) : nullptr;
  }
  /// Null if the stream is capturing, or outlives the pool. Throws unless it is of this device.
  [[nodiscard]] engine::TimelineTable::Pin find_raw(engine::QueueHandle handle) const {
    return outlive_pool_ ? nullptr : device_.unchecked_timelines().find_raw(handle);
  }

  [[nodiscard]] void* allocate(std::size_t size, NativeStream stream, std::size_t alignment) const {
    if (stream.queue != nullptr) return pool_.allocate(size, *stream.queue, alignment);
    if (!needs_memory(size, alignment)) return nullptr;
    engine::Timeline* const timeline = known_timeline(stream);
    return block_or_throw(timeline != nullptr
                              ? engine_.allocate(size, alignment, *timeline)
                              : resolve_and_allocate(size, stream.handle, alignment),
                          engine_, size);
  }

  void deallocate(void* block, NativeStream stream) const {
    if (stream.queue != nullptr) return pool_.deallocate(block, *stream.queue);
    const auto address = std::bit_cast<engine::Address>(block);
    engine::Timeline* const timeline = known_timeline(stream);
    timeline != nullptr ? engine_.deallocate(address, *timeline)
                        : resolve_and_deallocate(address, stream.handle);
  }

 private:
  [[nodiscard]] engine::Timeline* known_timeline(NativeStream stream) const {
    if (stream.timeline != nullptr) return stream.timeline;
    return outlive_pool_ && !engine::Family::is_warm_path_disabled() ? find_lasting(stream.handle)
                                                                     : nullptr;
  }

  // Out of line, so that the paths above need no clean-up.
  [[nodiscard]] ResolvedQueue resolve(engine::QueueHandle handle) const;
  [[nodiscard]] engine::Address resolve_and_allocate(std::size_t size, engine::QueueHandle handle,
                                                     std::size_t alignment) const;
  void resolve_and_deallocate(engine::Address block, engine::QueueHandle handle) const;

  const Pool& pool_;
  engine::Pool& engine_;
  DeviceState& device_;
  const bool outlive_pool_;
};

}  // namespace streampool::detail
