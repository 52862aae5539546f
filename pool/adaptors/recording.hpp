#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <vector>

#include "pool/adaptors/adaptor.hpp"
#include "pool/adaptors/observer.hpp"

namespace streampool::engine {

/// Tells an observer of all that the pool is asked to do.
class RecordingAdaptor final : public Adaptor {
 public:
  RecordingAdaptor(Layers layers, Observer& observer) : Adaptor(layers), observer_(observer) {}

  Allocation allocate(Layout layout, std::size_t requested, Timeline& queue) override {
    observer_.before_allocation();
    const std::uint64_t driver_calls = core().mapper().driver_calls();
    const Allocation allocation = below().allocate(layout, requested, queue);
    if (allocation.block != nullptr) {
      lift_outgrown_room();
      observer_.on_allocated({allocation.address, requested}, layout.alignment,
                             allocation.block->fence,
                             core().metadata().call_site_of(*allocation.block));
    }
    if (allocation.block == nullptr || core().mapper().driver_calls() != driver_calls)
      observer_.after_slow_call();
    return allocation;
  }

  void deallocate(Allocation allocation, Timeline& queue) override {
    const Block& block = *allocation.block;
    std::vector<Timeline*> users;
    core().metadata().for_each_user(block, queue, [&](Timeline& user) {
      users.push_back(user.is_raw() ? &user.whole_device() : &user);
    });
    Timeline* const origin = block.fence.timeline;
    if (queue.is_host() && !origin->has_event_per_free() && origin != &queue)
      users.push_back(origin);
    observer_.on_free({allocation.address, block.requested}, queue, users);
    below().deallocate(allocation, queue);
  }

  Block* split(Allocation allocation, Address boundary) override {
    const Extent whole{allocation.address, allocation.block->requested};
    Block* const upper = below().split(allocation, boundary);
    if (upper == nullptr) return nullptr;
    observer_.on_free(whole, *upper->fence.timeline, {});
    for (const Block* part : {allocation.block, upper}) {
      observer_.before_allocation();
      observer_.on_allocated({part->address, part->requested}, kMinAlignment, part->fence,
                             core().metadata().call_site_of(*part));
    }
    return upper;
  }

  void set_tag(Allocation allocation, std::string_view tag) override {
    below().set_tag(allocation, tag);
    observer_.on_tagged(allocation.address, tag);
  }

  void set_limit(std::size_t limit) override {
    below().set_limit(limit);
    recorded_room_ = kUnlimited;
    tell_limit();
  }

  // Even one that gives nothing back empties the caches.
  Trimmed trim(std::size_t bytes) override {
    const std::size_t aim = less_or_zero(core().quota().reserved(), bytes);
    const Trimmed trimmed = below().trim(bytes);
    observer_.on_trimmed(aim);
    return trimmed;
  }

  /// For when blocks lie in host pages. A replay has a device of another size, and would not
  /// overflow unless a limit made it. So the most that the pool could reserve now is told as one.
  void note_room(std::size_t room) {
    room = round_down(room, kMinPage);
    record_room(room < round_down(core().quota().limit(), kMinPage) ? room : kUnlimited);
  }
  void note_brought_home() {
    lift_outgrown_room();
    observer_.on_brought_home();
  }

 private:
  void lift_outgrown_room() {
    if (round_down(core().quota().reserved(), kMinPage) > recorded_room_) record_room(kUnlimited);
  }
  void record_room(std::size_t room) {
    if (recorded_room_.exchange(room) != room) tell_limit();
  }
  // Again if another thread has changed it meanwhile, so that the last one told is right.
  void tell_limit() {
    const auto limit = [&] { return std::min(recorded_room_.load(), core().quota().limit()); };
    std::size_t told = 0;
    do observer_.on_limit(told = limit());
    while (told != limit());
  }

  Observer& observer_;
  /// kUnlimited while the observer knows the pool's real limit.
  std::atomic<std::size_t> recorded_room_{kUnlimited};
};

}  // namespace streampool::engine
