// A SYCL device, or a context's host memory, as a backend of one's own. Not for direct use.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <sycl/sycl.hpp>
#include <vector>

#include "streampool/backend.h"
#include "streampool/device.hpp"
#include "streampool/sycl/errors.hpp"
#include "streampool/sycl/pages.hpp"
#include "streampool/sycl/streams.hpp"

namespace streampool::sycl_ext::detail {

inline sycl::usm::alloc to_sycl(MemoryKind kind) {
  if (kind == MemoryKind::device) return sycl::usm::alloc::device;
  return kind == MemoryKind::host ? sycl::usm::alloc::host : sycl::usm::alloc::shared;
}

inline bool is_sub_device(const sycl::device& device) {
  return device.get_info<sycl::info::device::partition_type_property>() !=
         sycl::info::partition_property::no_partition;
}

/// The state behind the callbacks.
class Provider {
 public:
  /// For host memory, `device` is the one that runs the pools' own commands.
  Provider(const sycl::context& context, const sycl::device& device, bool is_host)
      : context_(context), device_(device), is_host_(is_host), pages_(context, device) {}

  [[nodiscard]] const sycl::context& context() const { return context_; }
  [[nodiscard]] const sycl::device& device() const { return device_; }
  [[nodiscard]] bool is_host() const { return is_host_; }

  /// This must outlive the result.
  Device open() {
    const std::string name = "SYCL " + (is_host_ ? std::string("host memory")
                                                 : device_.get_info<sycl::info::device::name>());
    streampool_backend_ops_t ops{};
    ops.version = STREAMPOOL_BACKEND_VERSION;
    ops.name = name.c_str();
    ops.ordinal = ordinal_of(device_);
    add_memory(ops);
    add_queues(ops);
    add_commands(ops);
    if (!is_host_) add_pages(ops);
    return Device::custom(ops, this);
  }

  /// SYCL's core cannot tell what is free. The engine asks for memory until it is refused anyway.
  [[nodiscard]] MemoryInfo memory_info(MemoryKind kind) const {
    const auto on_host = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    std::size_t total = is_host_ ? on_host : device_size_;
    // Shared memory may exceed the device's.
    if (kind != MemoryKind::device) total = std::max(total, on_host);
    return {total - std::min(total, taken_bytes_.load()), total};
  }

  /// Whether SYCL has run out of memory since the last call.
  bool take_refusal() { return was_refused_.exchange(false); }

 private:
  static Provider& of(void* state) { return *static_cast<Provider*>(state); }
  static Stream& stream_of(void* queue) { return *static_cast<Stream*>(queue); }
  /// The engine gives waits and commands to no other sort.
  static InOrderStream& in_order(void* queue) {
    return dynamic_cast<InOrderStream&>(stream_of(queue));
  }
  static Marker& marker_of(void* event) { return *static_cast<Marker*>(event); }

  static int ordinal_of(sycl::device device) {
    while (is_sub_device(device)) device = device.get_info<sycl::info::device::parent_device>();
    const std::vector<sycl::device> all = device.get_platform().get_devices();
    return static_cast<int>(std::find(all.begin(), all.end(), device) - all.begin());
  }

  [[nodiscard]] std::unique_ptr<Stream> create_stream() const {
    return std::make_unique<InOrderStream>(
        sycl::queue(context_, device_, sycl::property::queue::in_order()));
  }

  void* note_refusal(void* result) {
    if (result == nullptr) was_refused_ = true;
    return result;
  }

  [[nodiscard]] void* allocate(MemoryKind kind, std::size_t size) const {
    constexpr std::size_t kAlignment = 256;
    if (kind == MemoryKind::host) return sycl::aligned_alloc_host(kAlignment, size, context_);
    sycl::property_list properties;
    // Only a hint, with which OpenCL gives no memory at all.
    if (kind == MemoryKind::read_only_shared &&
        context_.get_backend() == sycl::backend::ext_oneapi_level_zero) {
      properties = {sycl::ext::oneapi::property::usm::device_read_only()};
    }
    return sycl::aligned_alloc(kAlignment, size, device_, context_, to_sycl(kind), properties);
  }

  void add_memory(streampool_backend_ops_t& ops) const {
    ops.kinds = is_host_ ? STREAMPOOL_OFFERS_HOST
                         : STREAMPOOL_OFFERS_DEVICE | STREAMPOOL_OFFERS_SHARED |
                               STREAMPOOL_OFFERS_READ_ONLY_SHARED;
    // A CPU's never moves. For others, this aspect promises access from both sides at once.
    const bool is_concurrent =
        device_.has(sycl::aspect::cpu) || device_.has(sycl::aspect::usm_atomic_shared_allocations);
    ops.moves_shared_memory_whole = is_concurrent ? 0 : 1;
    ops.allocate = [](void* state, int kind, std::size_t size, void** memory) {
      return as_callback([&] {
        *memory = of(state).note_refusal(of(state).allocate(static_cast<MemoryKind>(kind), size));
        if (*memory != nullptr) of(state).taken_bytes_ += size;
      });
    };
    ops.deallocate = [](void* state, int, void* memory, std::size_t size) {
      return as_callback([&] {
        sycl::free(memory, of(state).context_);
        of(state).taken_bytes_ -= size;
      });
    };
    ops.memory_info = [](void* state, int kind, std::size_t* free_bytes, std::size_t* total_bytes) {
      return as_callback([&] {
        const MemoryInfo info = of(state).memory_info(static_cast<MemoryKind>(kind));
        *free_bytes = info.free_bytes;
        *total_bytes = info.total_bytes;
      });
    };
  }

  static void add_queues(streampool_backend_ops_t& ops) {
    ops.create_queue = [](void* state, void** queue) {
      return as_callback([&] { *queue = of(state).create_stream().release(); });
    };
    ops.destroy_queue = [](void*, void* queue) {
      return as_callback([&] { delete &stream_of(queue); });
    };
    ops.record_event = [](void*, void* queue, void** event) {
      return as_callback([&] { *event = stream_of(queue).mark().release(); });
    };
    ops.destroy_event = [](void*, void* event) {
      return as_callback([&] { delete &marker_of(event); });
    };
    ops.query_event = [](void*, void* event, int* is_finished) {
      return as_callback([&] { *is_finished = marker_of(event).is_reached() ? 1 : 0; });
    };
    ops.await_event = [](void*, void* event) {
      return as_callback([&] { marker_of(event).await(); });
    };
    ops.wait_event = [](void*, void* queue, void* event) {
      return as_callback([&] { in_order(queue).wait(marker_of(event)); });
    };
    ops.is_unordered = [](void*, void* queue) {
      return dynamic_cast<InOrderStream*>(&stream_of(queue)) == nullptr ? 1 : 0;
    };
  }

  static void add_commands(streampool_backend_ops_t& ops) {
    ops.copy = [](void*, void* queue, void* to, const void* from, std::size_t size) {
      return as_callback([&] {
        in_order(queue).submit([&](sycl::handler& handler) { handler.memcpy(to, from, size); });
      });
    };
    ops.fill = [](void*, void* queue, void* to, std::uint8_t value, std::size_t size) {
      return as_callback([&] {
        in_order(queue).submit([&](sycl::handler& handler) { handler.memset(to, value, size); });
      });
    };
  }

  void add_pages(streampool_backend_ops_t& ops) const {
    ops.granularity = pages_.granularity();
    if (ops.granularity == 0) return;
    ops.maps_once = pages_.maps_twice() ? 0 : 1;
    ops.reserve = [](void* state, std::size_t size, std::size_t alignment, void** address) {
      return as_callback([&] { *address = of(state).pages_.reserve(size, alignment); });
    };
    ops.unreserve = [](void* state, void* address, std::size_t) {
      return as_callback([&] { of(state).pages_.unreserve(address); });
    };
    ops.create_page = [](void* state, std::size_t size, void** page) {
      return as_callback([&] {
        *page = of(state).note_refusal(of(state).pages_.create(size));
        if (*page != nullptr) of(state).taken_bytes_ += size;
      });
    };
    ops.destroy_page = [](void* state, void* page) {
      return as_callback([&] {
        const auto* const memory = static_cast<intel::physical_mem*>(page);
        of(state).taken_bytes_ -= memory->size();
        delete memory;
      });
    };
    ops.map = [](void*, void* address, std::size_t size, void* page) {
      return as_callback(
          [&] { Pages::map(address, size, *static_cast<intel::physical_mem*>(page)); });
    };
    ops.unmap = [](void* state, void* address, std::size_t size) {
      return as_callback([&] { of(state).pages_.unmap(address, size); });
    };
    ops.set_access = [](void* state, void* address, std::size_t size, int mode) {
      return as_callback([&] {
        of(state).pages_.set_access(address, size, static_cast<intel::address_access_mode>(mode));
      });
    };
  }

  const sycl::context context_;
  const sycl::device device_;
  const bool is_host_;
  const std::size_t device_size_ = device_.get_info<sycl::info::device::global_mem_size>();
  Pages pages_;
  std::atomic<std::size_t> taken_bytes_{0};
  std::atomic<bool> was_refused_{false};
};

}  // namespace streampool::sycl_ext::detail
