#include <memory>

#include "src/c_api/handles.hpp"

using streampool::OutOfOrderQueue;

STREAMPOOL_HANDLE(out_of_order_queue, OutOfOrderQueue, "the queue");

streampool_status_t streampool_out_of_order_queue_create(streampool_device_t* device,
                                                         streampool_out_of_order_queue_t** queue) {
  return creating(queue, [&] { return OutOfOrderQueue(use(device)); });
}

STREAMPOOL_SHARED_CALLS(out_of_order_queue)
STREAMPOOL_HANDLE_GETTER(out_of_order_queue, device)
STREAMPOOL_ACTION(out_of_order_queue, synchronize)

streampool_status_t streampool_out_of_order_queue_allocate(streampool_out_of_order_queue_t* queue,
                                                           streampool_pool_t* pool, size_t size,
                                                           streampool_event_t* const* after,
                                                           size_t after_count, size_t alignment,
                                                           void** block,
                                                           streampool_event_t** ready) {
  return creating(ready, [&] {
    void*& address = result(block);
    const OutOfOrderQueue::Allocation made =
        use(queue).allocate(use(pool), size, use_all(after, after_count), alignment);
    address = made.block;
    return made.ready;
  });
}

streampool_status_t streampool_out_of_order_queue_deallocate(streampool_out_of_order_queue_t* queue,
                                                             void* block,
                                                             streampool_event_t* const* after,
                                                             size_t after_count,
                                                             streampool_event_t** done) {
  return creating(done, [&] { return use(queue).deallocate(block, use_all(after, after_count)); });
}

streampool_status_t streampool_out_of_order_queue_enqueue(
    streampool_out_of_order_queue_t* queue, streampool_event_t* const* after, size_t after_count,
    streampool_enqueue_t commands, void* context, streampool_event_t** done) {
  return creating(done, [&] {
    required(commands, "the function");
    return use(queue).enqueue(use_all(after, after_count), [&](const streampool::Queue& lane) {
      const std::shared_ptr<streampool_queue_t> handle(new streampool_queue_t{{lane}},
                                                       streampool_queue_release);
      const streampool_status_t status = commands(handle.get(), context);
      if (status != STREAMPOOL_SUCCESS) throw streampool::c_api::CallbackFailure{status};
    });
  });
}
