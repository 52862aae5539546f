#pragma once

#include <bit>
#include <cstddef>
#include <type_traits>

#include "pool/device/device.hpp"
#include "src/allocation.hpp"
#include "src/capturing_calls.hpp"
#include "src/inherited.hpp"

namespace streampool::detail {

/// Out of line, so that the warm paths beside it need no clean-up.
template <typename Call, typename Captured>
[[gnu::noinline]] decltype(auto) with_raw_timeline(engine::TimelineTable& timelines,
                                                   engine::QueueHandle queue, Call call,
                                                   Captured captured) {
  const engine::TimelineTable::Pin pin = timelines.find_raw(queue);
  return pin != nullptr ? call(*pin) : captured({queue, timelines.whole_device()});
}

/// A pool behind native queue handles, with no Queue objects.
class RawStreams {
 public:
  /// With `are_promised`, every handle is taken to have a Queue's promises for good.
  RawStreams(engine::Device& device, engine::Pool& pool, bool are_promised)
      : family_(device.family()),
        queues_(device.backend().queues()),
        timelines_(device.timelines()),
        pool_(pool),
        are_promised_(are_promised) {}

  /// Whether the handle is promised for good, and known. It takes no lock, and may miss.
  [[nodiscard]] bool is_lasting(engine::QueueHandle queue) const {
    return are_promised_ && timelines_.find_lasting(queue) != nullptr;
  }
  /// Null if the queue is capturing, or promised. Throws unless it is of this device.
  [[nodiscard]] engine::TimelineTable::Pin find_raw(engine::QueueHandle queue) const {
    return are_promised_ ? nullptr : timelines_.find_raw(queue);
  }

  // `found` is null, or what `find_raw` has just given.
  void* allocate(std::size_t size, engine::QueueHandle queue,
                 std::size_t alignment = engine::kMinAlignment,
                 engine::Timeline* found = nullptr) const {
    if (!needs_memory(size, alignment)) return nullptr;
    return with_timeline(
        queue, found,
        [this, size, alignment](engine::Timeline& timeline) {
          return allocate_or_throw(pool_, size, alignment, timeline);
        },
        [this, size, alignment](engine::CapturingQueue capturing) {
          return allocate_in_capture(pool_, size, alignment, capturing);
        },
        []() -> void* { reject_inherited("the pool"); });
  }

  void deallocate(void* block, engine::QueueHandle queue, engine::Timeline* found = nullptr) const {
    const auto address = std::bit_cast<engine::Address>(block);
    with_timeline(
        queue, found,
        [this, address](engine::Timeline& timeline) { pool_.deallocate(address, timeline); },
        [this, address](engine::CapturingQueue capturing) {
          deallocate_in_capture(pool_, address, capturing);
        },
        [] {});
  }

 private:
  template <typename Call, typename Captured, typename Inherited>
  std::invoke_result_t<Call, engine::Timeline&> with_timeline(engine::QueueHandle queue,
                                                              engine::Timeline* found, Call call,
                                                              Captured captured,
                                                              Inherited inherited) const {
    if (found != nullptr) return call(*found);
    engine::Timeline* timeline = are_promised_ ? timelines_.find_lasting(queue) : nullptr;
    if (timeline == nullptr) {
      if (family_.is_inherited()) return inherited();
      queue = queues_.canonical(queue);
      if (!are_promised_ || queues_.is_per_thread(queue))
        return with_raw_timeline(timelines_, queue, call, captured);
      timeline = &timelines_.add_lasting(queue);
    }
    if (engine::Family::is_warm_path_disabled()) [[unlikely]] {
      if (family_.is_inherited()) return inherited();
      if (timelines_.is_capturing(queue)) return captured({queue, *timeline});
    }
    return call(*timeline);
  }

  const engine::Family& family_;
  engine::QueueProvider& queues_;
  engine::TimelineTable& timelines_;
  engine::Pool& pool_;
  const bool are_promised_;
};

}  // namespace streampool::detail
