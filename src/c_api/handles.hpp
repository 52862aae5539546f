// The C API's handles and enums, and their way to and from the C++ ones.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <memory>
#include <type_traits>
#include <vector>

#include "src/c_api/calls.hpp"
#include "streampool/streampool.h"
#include "streampool/streampool.hpp"

namespace streampool::c_api {

template <typename Object>
struct Handle {
  Object object;
  std::atomic<std::size_t> references{1};
};

/// The C++ object behind a handle that the caller gave.
template <typename CHandle>
auto& use(CHandle* handle) {
  return required(handle, CHandle::kName)->object;
}

/// The handle's own memory comes first, so that no object is made in vain.
template <typename CHandle, typename Make>
CHandle* new_handle(Make make) {
  return new CHandle{{make()}};
}

/// Gives the caller a handle to what `make` returns.
template <typename CHandle, typename Make>
streampool_status_t creating(CHandle** place, Make make,
                             const char* function = __builtin_FUNCTION()) noexcept {
  return returning(
      place, [&] { return new_handle<CHandle>(make); }, function);
}

template <typename CHandle>
void drop(CHandle* handle) {
  if (handle != nullptr && --handle->references == 0) delete handle;
}

/// Gives the caller the number of objects that `list` returns, and handles to the first.
template <typename CHandle, typename List>
streampool_status_t listing(CHandle** places, std::size_t capacity, std::size_t* count, List list,
                            const char* function = __builtin_FUNCTION()) noexcept {
  const auto fill = [&] {
    if (capacity != 0) required(places, "the array for the handles");
    const auto objects = list();
    std::vector<std::unique_ptr<CHandle>> handles(std::min(capacity, objects.size()));
    for (std::size_t index = 0; index < handles.size(); ++index) {
      handles[index].reset(new_handle<CHandle>([&] { return objects[index]; }));
    }
    std::ranges::transform(handles, places, [](auto& handle) { return handle.release(); });
    return objects.size();
  };
  return returning(count, fill, function);
}

/// Copies of the objects behind an array of handles.
template <typename CHandle>
auto use_all(CHandle* const* handles, std::size_t count) {
  if (count != 0) required(handles, "the array of handles");
  std::vector<decltype(CHandle::object)> objects;
  objects.reserve(count);
  for (std::size_t index = 0; index < count; ++index) objects.push_back(use(handles[index]));
  return objects;
}

}  // namespace streampool::c_api

/// Defines streampool_NAME_t. `what` names it in messages.
#define STREAMPOOL_HANDLE(name, Object, what)                                    \
  struct streampool_##name##_t : streampool::c_api::Handle<streampool::Object> { \
    static constexpr const char* kName = what;                                   \
  }

// These three define streampool_NAME_MEMBER, for a member function that takes no arguments.

#define STREAMPOOL_ACTION(name, member)                                             \
  streampool_status_t streampool_##name##_##member(streampool_##name##_t* handle) { \
    return guarded([&] { use(handle).member(); });                                  \
  }

#define STREAMPOOL_GETTER(name, member, Value)                                        \
  streampool_status_t streampool_##name##_##member(streampool_##name##_t* handle,     \
                                                   std::add_pointer_t<Value> value) { \
    return returning(value, [&] { return use(handle).member(); });                    \
  }

/// For a member that gives the handle of its own name, as `device` does.
#define STREAMPOOL_HANDLE_GETTER(name, member)                                        \
  streampool_status_t streampool_##name##_##member(streampool_##name##_t* handle,     \
                                                   streampool_##member##_t** other) { \
    return creating(other, [&] { return use(handle).member(); });                     \
  }

// These two are for a member function that takes one value, or one handle.

#define STREAMPOOL_SETTER(name, member, Value)                                                   \
  streampool_status_t streampool_##name##_##member(streampool_##name##_t* handle, Value value) { \
    return guarded([&] { use(handle).member(value); });                                          \
  }

#define STREAMPOOL_ACTION_WITH(name, member, other)                                    \
  streampool_status_t streampool_##name##_##member(streampool_##name##_t* handle,      \
                                                   streampool_##other##_t* argument) { \
    return guarded([&] { use(handle).member(use(argument)); });                        \
  }

/// Defines streampool_NAME_release.
#define STREAMPOOL_RELEASE(name)                                                   \
  streampool_status_t streampool_##name##_release(streampool_##name##_t* handle) { \
    return guarded([&] { streampool::c_api::drop(handle); });                      \
  }

/// Defines streampool_NAME_retain, _release and _equal.
#define STREAMPOOL_SHARED_CALLS(name)                                                            \
  STREAMPOOL_RELEASE(name)                                                                       \
  streampool_status_t streampool_##name##_retain(streampool_##name##_t* handle) {                \
    return guarded([&] { ++required(handle, streampool_##name##_t::kName)->references; });       \
  }                                                                                              \
  streampool_status_t streampool_##name##_equal(streampool_##name##_t* handle,                   \
                                                streampool_##name##_t* other, bool* are_equal) { \
    return returning(are_equal, [&] { return use(handle) == use(other); });                      \
  }

/// Defines `to_cpp` and `to_c` for two enums with the same numbers, up to the last of each. The C++
/// API refuses a wrong value.
#define STREAMPOOL_SAME_ENUM(CEnum, c_last, Enum, last)                    \
  static_assert(static_cast<int>(c_last) == static_cast<int>(Enum::last)); \
  constexpr Enum to_cpp(CEnum value) { return static_cast<Enum>(value); }  \
  constexpr CEnum to_c(Enum value) { return static_cast<CEnum>(value); }

STREAMPOOL_HANDLE(device, Device, "the device");
STREAMPOOL_HANDLE(queue, Queue, "the queue");
STREAMPOOL_HANDLE(event, Event, "the event");
STREAMPOOL_HANDLE(pool, Pool, "the pool");

namespace streampool::c_api {

STREAMPOOL_SAME_ENUM(streampool_backend_t, STREAMPOOL_BACKEND_CUSTOM, Backend, custom)
STREAMPOOL_SAME_ENUM(streampool_memory_kind_t, STREAMPOOL_MEMORY_KIND_READ_ONLY_SHARED, MemoryKind,
                     read_only_shared)
STREAMPOOL_SAME_ENUM(streampool_memory_scope_t, STREAMPOOL_MEMORY_SCOPE_SYSTEM, MemoryScope, system)
STREAMPOOL_SAME_ENUM(streampool_location_t, STREAMPOOL_LOCATION_HOST, Location, host)
STREAMPOOL_SAME_ENUM(streampool_advice_t, STREAMPOOL_ADVICE_UNCACHED, Advice, uncached)
STREAMPOOL_SAME_ENUM(streampool_snapshot_detail_t, STREAMPOOL_SNAPSHOT_DETAIL_BLOCKS,
                     SnapshotDetail, blocks)
STREAMPOOL_SAME_ENUM(streampool_block_state_t, STREAMPOOL_BLOCK_STATE_CACHED, BlockState, cached)
STREAMPOOL_SAME_ENUM(streampool_access_mode_t, STREAMPOOL_ACCESS_MODE_READ_WRITE, AccessMode,
                     read_write)

}  // namespace streampool::c_api

// The C functions are global, and all are made of these.
using streampool::c_api::creating;
using streampool::c_api::filling;
using streampool::c_api::guarded;
using streampool::c_api::listing;
using streampool::c_api::new_text;
using streampool::c_api::or_empty;
using streampool::c_api::required;
using streampool::c_api::result;
using streampool::c_api::returning;
using streampool::c_api::to_c;
using streampool::c_api::to_cpp;
using streampool::c_api::use;
using streampool::c_api::use_all;
