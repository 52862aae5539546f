#pragma once

#include <cstddef>

#include "pool/device.hpp"
#include "src/allocation.hpp"

namespace streampool::detail {

/// A pool behind native queue handles, with no Queue objects.
class RawStreams {
 public:
  /// With `are_promised`, every handle is taken to have a Queue's promises for good.
  RawStreams(engine::Device& device, engine::Pool& pool, bool are_promised)
      : queues_(device.backend().queues()),
        timelines_(device.timelines()),
        pool_(pool),
        are_promised_(are_promised) {}

  void* allocate(std::size_t size, engine::QueueHandle queue) const {
    if (!needs_memory(size, engine::kMinAlignment)) return nullptr;
    engine::TimelineTable::Pin pin;
    return allocate_or_throw(pool_, size, engine::kMinAlignment, timeline_of(queue, pin));
  }

  void deallocate(void* block, engine::QueueHandle queue) const {
    engine::TimelineTable::Pin pin;
    pool_.deallocate(std::bit_cast<engine::Address>(block), timeline_of(queue, pin));
  }

 private:
  engine::Timeline& timeline_of(engine::QueueHandle queue, engine::TimelineTable::Pin& pin) const {
    if (are_promised_) {
      if (engine::Timeline* const known = timelines_.find_lasting(queue)) return *known;
    }
    queue = queues_.canonical(queue);
    if (are_promised_ && !queues_.is_per_thread(queue)) return timelines_.add_lasting(queue);
    pin = timelines_.find_raw(queue);
    return *pin;
  }

  engine::QueueProvider& queues_;
  engine::TimelineTable& timelines_;
  engine::Pool& pool_;
  const bool are_promised_;
};

}  // namespace streampool::detail
