#include "src/c_api/handles.hpp"

using streampool::Event;
using streampool::Queue;

streampool_status_t streampool_queue_create(streampool_device_t* device,
                                            streampool_queue_t** queue) {
  return creating(queue, [&] { return Queue(use(device)); });
}

streampool_status_t streampool_queue_wrap(streampool_device_t* device, void* native_queue,
                                          streampool_queue_t** queue) {
  return creating(queue, [&] { return Queue::wrap(use(device), native_queue); });
}

streampool_status_t streampool_queue_wrap_for_framework(streampool_device_t* device,
                                                        void* native_queue, const char* framework,
                                                        streampool_queue_t** queue) {
  return creating(queue, [&] {
    return Queue::wrap_for_framework(use(device), native_queue,
                                     required(framework, "the framework"));
  });
}

STREAMPOOL_SHARED_CALLS(queue)
STREAMPOOL_HANDLE_GETTER(queue, device)
STREAMPOOL_GETTER(queue, native, void*)
STREAMPOOL_ACTION(queue, synchronize)
STREAMPOOL_ACTION_WITH(queue, wait, event)

streampool_status_t streampool_queue_submit(streampool_queue_t* queue, streampool_task_t task,
                                            void* context) {
  return guarded([&] {
    required(task, "the task");
    use(queue).submit([=] { task(context); });
  });
}

streampool_status_t streampool_queue_submit_native(streampool_queue_t* queue,
                                                   streampool_native_enqueue_t enqueue,
                                                   void* context) {
  return guarded([&] {
    required(enqueue, "the function");
    use(queue).submit_native([&](void* native_queue) { enqueue(native_queue, context); });
  });
}

streampool_status_t streampool_queue_copy(streampool_queue_t* queue, void* to, const void* from,
                                          size_t size) {
  return guarded([&] { use(queue).copy(to, from, size); });
}

streampool_status_t streampool_queue_memset(streampool_queue_t* queue, void* to, uint8_t value,
                                            size_t size) {
  return guarded([&] { use(queue).memset(to, value, size); });
}

streampool_status_t streampool_queue_fill(streampool_queue_t* queue, void* to, const void* pattern,
                                          size_t pattern_size, size_t size) {
  return guarded([&] { use(queue).fill(to, pattern, pattern_size, size); });
}

streampool_status_t streampool_queue_prefetch(streampool_queue_t* queue, const void* memory,
                                              size_t size, streampool_location_t to) {
  return guarded([&] { use(queue).prefetch(memory, size, to_cpp(to)); });
}

streampool_status_t streampool_queue_advise(streampool_queue_t* queue, const void* memory,
                                            size_t size, streampool_advice_t advice, bool holds) {
  return guarded([&] { use(queue).advise(memory, size, to_cpp(advice), holds); });
}

streampool_status_t streampool_queue_record(streampool_queue_t* queue, streampool_event_t** event) {
  return creating(event, [&] { return use(queue).record(); });
}

streampool_status_t streampool_event_wrap(streampool_device_t* device, void* native_event,
                                          streampool_event_t** event) {
  return creating(event, [&] { return Event::wrap(use(device), native_event); });
}

STREAMPOOL_SHARED_CALLS(event)
STREAMPOOL_HANDLE_GETTER(event, device)
STREAMPOOL_GETTER(event, native, void*)
STREAMPOOL_GETTER(event, is_finished, bool)
STREAMPOOL_ACTION(event, synchronize)
