// Virtual memory and the hints for copies. There is nothing to pool in these, so they are Intel's
// own, but for what they do on a device that lacks them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <sycl/sycl.hpp>

#include "streampool/sycl/errors.hpp"

namespace streampool::sycl_ext {

namespace detail {

inline void check_virtual_memory(const sycl::context& context) {
  for (const sycl::device& device : context.get_devices()) {
    if (device.has(sycl::aspect::ext_oneapi_virtual_mem)) return;
  }
  fail(sycl::errc::feature_not_supported, "no device of the context has virtual memory");
}

/// The others ignore the hints, or throw.
inline bool takes_copy_hints(const sycl::context& context) {
  return context.get_backend() == sycl::backend::ext_oneapi_level_zero;
}

}  // namespace detail

using detail::intel::address_access_mode;
using detail::intel::get_mem_granularity;
using detail::intel::granularity_mode;
using detail::intel::physical_mem;
using detail::intel::reserve_virtual_mem;

inline void free_virtual_mem(std::uintptr_t start, std::size_t size, const sycl::context& context) {
  detail::check_virtual_memory(context);
  detail::intel::free_virtual_mem(start, size, context);
}

inline void set_access_mode(const void* start, std::size_t size, address_access_mode mode,
                            const sycl::context& context) {
  detail::check_virtual_memory(context);
  detail::intel::set_access_mode(start, size, mode, context);
}

inline address_access_mode get_access_mode(const void* start, std::size_t size,
                                           const sycl::context& context) {
  detail::check_virtual_memory(context);
  return detail::intel::get_access_mode(start, size, context);
}

inline void unmap(const void* start, std::size_t size, const sycl::context& context) {
  detail::check_virtual_memory(context);
  detail::intel::unmap(start, size, context);
}

inline void prepare_for_device_copy(const void* memory, std::size_t size,
                                    const sycl::context& context) {
  if (!detail::takes_copy_hints(context)) return;
  detail::intel::prepare_for_device_copy(memory, size, context);
}

inline void prepare_for_device_copy(const void* memory, std::size_t size,
                                    const sycl::queue& queue) {
  sycl_ext::prepare_for_device_copy(memory, size, queue.get_context());
}

inline void release_from_device_copy(const void* memory, const sycl::context& context) {
  if (detail::takes_copy_hints(context)) detail::intel::release_from_device_copy(memory, context);
}

inline void release_from_device_copy(const void* memory, const sycl::queue& queue) {
  sycl_ext::release_from_device_copy(memory, queue.get_context());
}

}  // namespace streampool::sycl_ext
