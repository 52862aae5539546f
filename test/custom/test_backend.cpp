#include "test/custom/test_backend.hpp"

#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <string_view>

#include "backends/host/host_backend.hpp"

namespace streampool::test {
namespace {

using engine::Address;
using engine::EventHandle;
using engine::Extent;
using engine::PageHandle;
using engine::QueueHandle;
using std::bit_cast;
using Host = engine::Backend;

constexpr std::size_t kRoomForSkew = 4096;

TestBackend& self(void* state) { return *static_cast<TestBackend*>(state); }

/// `new_objects` is what the call makes, or with a minus destroys.
template <typename Call>
const char* run(void* state, std::string_view name, int new_objects, Call call) {
  TestBackend& backend = self(state);
  if (backend.release_count != 0) ++backend.calls_after_release;
  if (name == backend.failing.load()) return "it was told to";
  call(*backend.host);
  backend.live_objects += new_objects;
  return nullptr;
}

/// Counts it, unless it was refused.
void* give(void* state, std::optional<Address> address) {
  if (!address) return nullptr;
  ++self(state).live_objects;
  return bit_cast<void*>(*address + self(state).skew);
}

Extent taken_back(void* state, void* address, std::size_t size) {
  return {bit_cast<Address>(address) - self(state).skew, size};
}

}  // namespace

TestBackend::TestBackend(int ordinal) : host(host::open(ordinal)) {}

streampool_backend_ops_t TestBackend::memory_ops() {
  streampool_backend_ops_t ops{
      .version = STREAMPOOL_BACKEND_VERSION, .kinds = 0x1F, .name = "mine"};
  ops.release = [](void* state) { ++self(state).release_count; };
  ops.allocate = [](void* state, int kind, std::size_t size, void** memory) {
    self(state).last_kind = kind;
    return run(state, "allocate", 0, [&](Host& host) {
      *memory = give(state, host.memory().allocate(size + kRoomForSkew));
    });
  };
  ops.deallocate = [](void* state, int, void* memory, std::size_t size) {
    return run(state, "deallocate", -1, [&](Host& host) {
      host.memory().deallocate(taken_back(state, memory, size + kRoomForSkew));
    });
  };
  ops.memory_info = [](void* state, int, std::size_t* free_bytes, std::size_t* total_bytes) {
    return run(state, "memory_info", 0, [&](Host& host) {
      const engine::MemoryInfo info = host.memory().info();
      *free_bytes = info.free_bytes;
      *total_bytes = info.total_bytes;
    });
  };
  return ops;
}

streampool_backend_ops_t TestBackend::ops_without_pages() {
  streampool_backend_ops_t ops = memory_ops();
  ops.create_queue = [](void* state, void** queue) {
    return run(state, "create_queue", 1,
               [&](Host& host) { *queue = bit_cast<void*>(host.queues().create_queue()); });
  };
  ops.destroy_queue = [](void* state, void* queue) {
    return run(state, "destroy_queue", -1,
               [&](Host& host) { host.queues().destroy_queue(bit_cast<QueueHandle>(queue)); });
  };
  ops.record_event = [](void* state, void* queue, void** event) {
    return run(state, "record_event", 1, [&](Host& host) {
      *event =
          bit_cast<void*>(host.queues().record(bit_cast<QueueHandle>(queue), EventHandle::kNone));
    });
  };
  ops.destroy_event = [](void* state, void* event) {
    return run(state, "destroy_event", -1,
               [&](Host& host) { host.queues().destroy_event(bit_cast<EventHandle>(event)); });
  };
  ops.query_event = [](void* state, void* event, int* is_finished) {
    *is_finished = 1;  // Which a failure must not be taken for.
    return run(state, "query_event", 0, [&](Host& host) {
      *is_finished = host.queues().is_finished(bit_cast<EventHandle>(event)) ? 1 : 0;
    });
  };
  ops.await_event = [](void* state, void* event) {
    return run(state, "await_event", 0,
               [&](Host& host) { host.queues().await(bit_cast<EventHandle>(event)); });
  };
  ops.wait_event = [](void* state, void* queue, void* event) {
    return run(state, "wait_event", 0, [&](Host& host) {
      host.queues().wait(bit_cast<QueueHandle>(queue), bit_cast<EventHandle>(event));
    });
  };
  ops.submit = [](void* state, void* queue, void (*task)(void*), void* argument) {
    return run(state, "submit", 0, [&](Host& host) {
      host.queues().submit(bit_cast<QueueHandle>(queue), [=] { task(argument); });
    });
  };
  ops.copy = [](void* state, void* queue, void* to, const void* from, std::size_t size) {
    return run(state, "copy", 0, [&](Host& host) {
      host.commands()->copy(bit_cast<QueueHandle>(queue), bit_cast<Address>(to),
                            bit_cast<Address>(from), size);
    });
  };
  ops.fill = [](void* state, void* queue, void* to, std::uint8_t value, std::size_t size) {
    return run(state, "fill", 0, [&](Host& host) {
      host.commands()->fill(bit_cast<QueueHandle>(queue), {bit_cast<Address>(to), size},
                            std::array{std::byte{value}});
    });
  };
  return ops;
}

streampool_backend_ops_t TestBackend::all_ops() {
  streampool_backend_ops_t ops = ops_without_pages();
  ops.granularity = host::open(0)->pages()->granularity();
  ops.reserve = [](void* state, std::size_t size, std::size_t alignment, void** address) {
    return run(state, "reserve", 0, [&](Host& host) {
      *address = give(state, host.pages()->reserve(size, alignment, 0));
    });
  };
  ops.unreserve = [](void* state, void* address, std::size_t size) {
    return run(state, "unreserve", -1,
               [&](Host& host) { host.pages()->unreserve(taken_back(state, address, size)); });
  };
  // The host's handles are numbers, which may be 0.
  ops.create_page = [](void* state, std::size_t size, void** page) {
    return run(state, "create_page", 0, [&](Host& host) {
      if (const std::optional<PageHandle> handle = host.pages()->create(size)) {
        *page = new PageHandle(*handle);
        ++self(state).live_objects;
      }
    });
  };
  ops.destroy_page = [](void* state, void* page) {
    const std::unique_ptr<PageHandle> handle(static_cast<PageHandle*>(page));
    return run(state, "destroy_page", -1, [&](Host& host) { host.pages()->destroy(*handle); });
  };
  ops.map = [](void* state, void* address, std::size_t size, void* page) {
    bool had_room = true;
    const char* const failure = run(state, "map", 1, [&](Host& host) {
      had_room =
          host.pages()->map({bit_cast<Address>(address), size}, *static_cast<PageHandle*>(page), 0);
    });
    return had_room ? failure : "too many mappings";
  };
  ops.unmap = [](void* state, void* address, std::size_t size) {
    return run(state, "unmap", -1, [&](Host& host) {
      host.pages()->unmap({bit_cast<Address>(address), size});
    });
  };
  ops.set_access = [](void* state, void* address, std::size_t size, int mode) {
    return run(state, "set_access", 0, [&](Host& host) {
      host.pages()->set_access({bit_cast<Address>(address), size},
                               static_cast<engine::Access>(mode));
    });
  };
  return ops;
}

}  // namespace streampool::test
