#include "src/c_api/binding.h"

#include "pool/order/interruption.hpp"
#include "src/api/warm_calls.hpp"
#include "src/c_api/handles.hpp"
#include "src/runtime/pool_manager.hpp"

using streampool::detail::WarmCall;

[[gnu::flatten]] void* streampool_binding_try_allocate(streampool_pool_t* pool, size_t size,
                                                       streampool_queue_t* queue,
                                                       size_t alignment) {
  return WarmCall(pool->object, queue->object).try_allocate(size, alignment);
}

[[gnu::flatten]] bool streampool_binding_try_deallocate(streampool_pool_t* pool, void* block,
                                                        streampool_queue_t* queue) {
  return WarmCall(pool->object, queue->object).try_deallocate(block);
}

streampool_interrupt_check_t streampool_binding_exchange_interrupt_check(
    streampool_interrupt_check_t check) {
  return streampool::engine::exchange_interrupt_check(check);
}

uint64_t streampool_binding_pools_opened() {
  return streampool::detail::PoolManager::opened_count();
}
