#include <functional>

#include "src/c_api/handles.hpp"

namespace {

static_assert(STREAMPOOL_PAUSE_MODE_DROP == static_cast<int>(streampool::PauseMode::drop));

std::function<void()> to_function(streampool_pause_callback_t callback, void* context) {
  if (callback == nullptr) return {};
  return [=] {
    const streampool_status_t status = callback(context);
    if (status != STREAMPOOL_SUCCESS) throw streampool::c_api::CallbackFailure{status};
  };
}

}  // namespace

streampool_status_t streampool_pool_pause(streampool_pool_t* pool, streampool_pause_mode_t mode) {
  return guarded([&] { use(pool).pause(static_cast<streampool::PauseMode>(mode)); });
}

streampool_status_t streampool_pool_resume(streampool_pool_t* pool) {
  return guarded([&] { use(pool).resume(); });
}

STREAMPOOL_GETTER(pool, is_paused, bool)
STREAMPOOL_GETTER(pool, paused_bytes, size_t)
STREAMPOOL_GETTER(pool, host_copy_bytes, size_t)

streampool_status_t streampool_pool_release_host_copy(streampool_pool_t* pool,
                                                      size_t* released_bytes) {
  return guarded([&] {
    const size_t released = use(pool).release_host_copy();
    if (released_bytes != nullptr) *released_bytes = released;
  });
}

streampool_status_t streampool_pool_set_pause_callbacks(streampool_pool_t* pool,
                                                        streampool_pause_callback_t before_pause,
                                                        streampool_pause_callback_t after_resume,
                                                        void* context) {
  return guarded([&] {
    use(pool).set_pause_callbacks(to_function(before_pause, context),
                                  to_function(after_resume, context));
  });
}
