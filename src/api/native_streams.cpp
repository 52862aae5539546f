#include "src/api/native_streams.hpp"

namespace streampool::detail {

ResolvedQueue NativeStreams::resolve(engine::QueueHandle handle) const {
  engine::QueueProvider& queues = device_.unchecked_queues();
  engine::TimelineTable& timelines = device_.unchecked_timelines();
  handle = queues.canonical(handle);
  if (!outlive_pool_ || queues.is_per_thread(handle))
    return ResolvedQueue::of_raw(timelines, handle);
  return {handle, timelines.add_lasting(handle), timelines.is_capturing(handle)};
}

[[gnu::flatten]] engine::Address NativeStreams::resolve_and_allocate(std::size_t size,
                                                                     engine::QueueHandle handle,
                                                                     std::size_t alignment) const {
  if (device_.is_inherited()) reject_inherited("the pool");
  const ResolvedQueue on = resolve(handle);
  return on.is_capturing ? engine_.allocate(size, alignment, on.capturing())
                         : engine_.allocate(size, alignment, on.timeline);
}

[[gnu::flatten]] void NativeStreams::resolve_and_deallocate(engine::Address block,
                                                            engine::QueueHandle handle) const {
  if (device_.is_inherited()) return;
  const ResolvedQueue on = resolve(handle);
  on.is_capturing ? engine_.deallocate(block, on.capturing())
                  : engine_.deallocate(block, on.timeline);
}

}  // namespace streampool::detail
