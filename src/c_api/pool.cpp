#include <memory>
#include <optional>
#include <type_traits>

#include "src/api/warm_calls.hpp"
#include "src/c_api/handles.hpp"

using streampool::Budget;
using streampool::Pool;
using streampool::detail::WarmCall;

STREAMPOOL_HANDLE(budget, Budget, "the budget");

namespace {

/// Null unless there is an object, and the caller has a place for its handle.
template <typename Handle, typename Object>
std::unique_ptr<Handle> handle_if_wanted(Handle** place, const std::optional<Object>& object) {
  return std::unique_ptr<Handle>(place != nullptr && object ? new Handle{{*object}} : nullptr);
}

template <typename Value>
void give_if_wanted(Value* place, std::type_identity_t<Value> value) {
  if (place != nullptr) *place = value;
}

// Out of line, so that the warm calls need no stack.
[[gnu::noinline]] streampool_status_t allocate_or_report(streampool_pool_t* pool, size_t size,
                                                         streampool_queue_t* queue,
                                                         size_t alignment, void** block) {
  return returning(
      block, [&] { return use(pool).allocate(size, use(queue), alignment); },
      "streampool_pool_allocate");
}

[[gnu::noinline]] streampool_status_t deallocate_or_report(streampool_pool_t* pool, void* block,
                                                           streampool_queue_t* queue) {
  return guarded([&] { use(pool).deallocate(block, use(queue)); }, "streampool_pool_deallocate");
}

}  // namespace

streampool_status_t streampool_budget_create(size_t limit, streampool_budget_t** budget) {
  return creating(budget, [&] { return Budget(limit); });
}

STREAMPOOL_SHARED_CALLS(budget)
STREAMPOOL_GETTER(budget, limit, size_t)
STREAMPOOL_SETTER(budget, set_limit, size_t)
STREAMPOOL_GETTER(budget, reserved_bytes, size_t)

streampool_status_t streampool_device_default_pool(streampool_device_t* device,
                                                   streampool_memory_kind_t kind,
                                                   streampool_pool_t** pool) {
  return creating(pool, [&] { return use(device).default_pool(to_cpp(kind)); });
}

streampool_status_t streampool_pool_create(streampool_device_t* device,
                                           streampool_memory_kind_t kind, const char* knobs,
                                           streampool_pool_t** pool) {
  return creating(pool, [&] { return Pool(use(device), to_cpp(kind), or_empty(knobs)); });
}

streampool_status_t streampool_pool_create_with_budget(streampool_device_t* device,
                                                       streampool_memory_kind_t kind,
                                                       streampool_budget_t* budget,
                                                       const char* knobs,
                                                       streampool_pool_t** pool) {
  return creating(pool,
                  [&] { return Pool(use(device), to_cpp(kind), use(budget), or_empty(knobs)); });
}

streampool_status_t streampool_pool_over(streampool_device_t* device, streampool_memory_kind_t kind,
                                         void* memory, size_t size, const char* knobs,
                                         streampool_pool_t** pool) {
  return creating(
      pool, [&] { return Pool::over(use(device), to_cpp(kind), memory, size, or_empty(knobs)); });
}

streampool_status_t streampool_all_pools(streampool_pool_t** pools, size_t capacity,
                                         size_t* count) {
  return listing(pools, capacity, count, streampool::all_pools);
}

STREAMPOOL_SHARED_CALLS(pool)
STREAMPOOL_HANDLE_GETTER(pool, device)
STREAMPOOL_GETTER(pool, is_read_only, bool)
STREAMPOOL_GETTER(pool, limit, size_t)
STREAMPOOL_SETTER(pool, set_limit, size_t)
STREAMPOOL_GETTER(pool, release_threshold, size_t)
STREAMPOOL_SETTER(pool, set_release_threshold, size_t)

streampool_status_t streampool_pool_kind(streampool_pool_t* pool, streampool_memory_kind_t* kind) {
  return returning(kind, [&] { return to_c(use(pool).kind()); });
}

[[gnu::flatten]] streampool_status_t streampool_pool_allocate(streampool_pool_t* pool, size_t size,
                                                              streampool_queue_t* queue,
                                                              size_t alignment, void** block) {
  if (pool != nullptr && queue != nullptr && block != nullptr) [[likely]] {
    *block = WarmCall(pool->object, queue->object).try_allocate(size, alignment);
    if (*block != nullptr) [[likely]] {
      return STREAMPOOL_SUCCESS;
    }
  }
  return allocate_or_report(pool, size, queue, alignment, block);
}

streampool_status_t streampool_pool_allocate_sync(streampool_pool_t* pool, size_t size,
                                                  size_t alignment, void** block) {
  return returning(block, [&] { return use(pool).allocate_sync(size, alignment); });
}

[[gnu::flatten]] streampool_status_t streampool_pool_deallocate(streampool_pool_t* pool,
                                                                void* block,
                                                                streampool_queue_t* queue) {
  if (pool != nullptr && queue != nullptr &&
      WarmCall(pool->object, queue->object).try_deallocate(block)) [[likely]] {
    return STREAMPOOL_SUCCESS;
  }
  return deallocate_or_report(pool, block, queue);
}

streampool_status_t streampool_pool_deallocate_sync(streampool_pool_t* pool, void* block) {
  return guarded([&] { use(pool).deallocate_sync(block); });
}

streampool_status_t streampool_pool_record_use(streampool_pool_t* pool, void* block,
                                               streampool_queue_t* queue) {
  return guarded([&] { use(pool).record_use(block, use(queue)); });
}

streampool_status_t streampool_pool_set_tag(streampool_pool_t* pool, void* block, const char* tag) {
  return guarded([&] { use(pool).set_tag(block, or_empty(tag)); });
}

streampool_status_t streampool_pool_trim(streampool_pool_t* pool, size_t* released_bytes) {
  return guarded([&] { give_if_wanted(released_bytes, use(pool).trim()); });
}

streampool_status_t streampool_pool_trim_to(streampool_pool_t* pool, size_t reserved_bytes,
                                            size_t* released_bytes) {
  return guarded([&] { give_if_wanted(released_bytes, use(pool).trim_to(reserved_bytes)); });
}

streampool_status_t streampool_pool_max_pending(streampool_pool_t* pool, size_t* bytes,
                                                bool* is_set) {
  return returning(bytes, [&] {
    const std::optional<std::size_t> max_pending = use(pool).max_pending();
    result(is_set) = max_pending.has_value();
    return max_pending.value_or(0);
  });
}

streampool_status_t streampool_pool_set_max_pending(streampool_pool_t* pool, size_t bytes,
                                                    bool is_set) {
  return guarded([&] { use(pool).set_max_pending(is_set ? std::optional(bytes) : std::nullopt); });
}

streampool_status_t streampool_pool_set_out_of_memory_handler(
    streampool_pool_t* pool, streampool_out_of_memory_handler_t handler, void* context) {
  return guarded([&] {
    if (handler == nullptr) return use(pool).set_out_of_memory_handler({});
    use(pool).set_out_of_memory_handler([=](size_t size) { return handler(size, context); });
  });
}

streampool_status_t streampool_allocate(size_t size, streampool_memory_kind_t kind,
                                        streampool_queue_t* queue, size_t alignment, void** block) {
  return returning(block, [&] { return allocate(size, to_cpp(kind), use(queue), alignment); });
}

streampool_status_t streampool_deallocate(void* block, streampool_queue_t* queue) {
  return guarded([&] { deallocate(block, use(queue)); });
}

streampool_status_t streampool_deallocate_sync(void* block) {
  return guarded([&] { streampool::deallocate_sync(block); });
}

streampool_status_t streampool_record_use(void* block, streampool_queue_t* queue) {
  return guarded([&] { record_use(block, use(queue)); });
}

streampool_status_t streampool_pointer_info(const void* pointer, streampool_pointer_info_t* info,
                                            streampool_device_t** device,
                                            streampool_pool_t** pool) {
  give_if_wanted(device, nullptr);
  give_if_wanted(pool, nullptr);
  return filling(info, [&] {
    const auto found = streampool::pointer_info(pointer).value_or(streampool::PointerInfo{});
    auto its_device = handle_if_wanted(device, found.device);
    auto its_pool = handle_if_wanted(pool, found.pool);
    give_if_wanted(device, its_device.release());
    give_if_wanted(pool, its_pool.release());
    return streampool_pointer_info_t{
        .base = found.base, .size = found.size, .kind = to_c(found.kind)};
  });
}
