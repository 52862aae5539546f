// SYCL's own USM calls, from the default pools. A block has no pending work when it is given, and
// must have none when it is freed.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <sycl/sycl.hpp>
#include <type_traits>

#include "streampool/adapter_support.hpp"
#include "streampool/memory.hpp"
#include "streampool/sycl/errors.hpp"
#include "streampool/sycl/queue_table.hpp"
#include "streampool/sycl/source.hpp"

namespace streampool::sycl_ext {

namespace detail {

/// Null for size 0, a bad alignment or a lack of memory, as in SYCL.
inline void* allocate_now(Source& source, MemoryKind kind, std::size_t alignment, std::size_t size,
                          const sycl::property_list& list) {
  if (alignment > kChunkSize) {
    return sycl::aligned_alloc(alignment, size, source.sycl_device(), source.context(),
                               to_sycl(kind), list);
  }
  if (kind == MemoryKind::shared &&
      list.has_property<sycl::ext::oneapi::property::usm::device_read_only>()) {
    kind = MemoryKind::read_only_shared;
  }
  const Pool& pool = source.default_pool(kind)->pool;
  try {
    return source.making_room([&] { return pool.allocate_sync(size, alignment); });
  } catch (const OutOfMemory&) {
    return nullptr;
  }
}

/// `T` is void for a count of bytes.
template <typename T, typename FindSource>
T* allocate_array(std::size_t alignment, std::size_t count, sycl::usm::alloc kind,
                  const sycl::property_list& list, FindSource find_source) {
  using Element = std::conditional_t<std::is_void_v<T>, std::byte, T>;
  const MemoryKind own_kind = to_kind(kind);
  if ((alignment & (alignment - 1)) != 0 || count > SIZE_MAX / sizeof(Element)) return nullptr;
  return static_cast<T*>(with_sycl_errors([&] {
    return allocate_now(find_source(own_kind), own_kind,
                        std::max({alignment, alignof(Element), default_alignment}),
                        count * sizeof(Element), list);
  }));
}

/// Null for a block of a pool that is not known here. Throws for one of another context.
inline Source* checked_source(const BlockOwner& owner, const sycl::context& context) {
  Source* const source = Source::find(owner.native_device);
  if (source != nullptr && source->context() != context) {
    fail(sycl::errc::invalid, "the block is of another context");
  }
  return source;
}

}  // namespace detail

// Without `T`, each of these takes a count of bytes.

template <typename T = void>
T* aligned_alloc(std::size_t alignment, std::size_t count, const sycl::device& device,
                 const sycl::context& context, sycl::usm::alloc kind,
                 const sycl::property_list& list = {}) {
  return detail::allocate_array<T>(alignment, count, kind, list, [&](MemoryKind own) -> auto& {
    return detail::Source::of(context, device, own);
  });
}

template <typename T = void>
T* aligned_alloc(std::size_t alignment, std::size_t count, const sycl::queue& queue,
                 sycl::usm::alloc kind, const sycl::property_list& list = {}) {
  return detail::allocate_array<T>(alignment, count, kind, list, [&](MemoryKind own) -> auto& {
    return detail::QueueTable::find_source(queue, own);
  });
}

template <typename T = void>
T* aligned_alloc_host(std::size_t alignment, std::size_t count, const sycl::context& context,
                      const sycl::property_list& list = {}) {
  return detail::allocate_array<T>(
      alignment, count, sycl::usm::alloc::host, list,
      [&](MemoryKind) -> auto& { return detail::Source::of_host(context); });
}

template <typename T = void>
T* aligned_alloc_host(std::size_t alignment, std::size_t count, const sycl::queue& queue,
                      const sycl::property_list& list = {}) {
  return sycl_ext::aligned_alloc<T>(alignment, count, queue, sycl::usm::alloc::host, list);
}

template <typename T = void>
T* aligned_alloc_device(std::size_t alignment, std::size_t count, const sycl::device& device,
                        const sycl::context& context, const sycl::property_list& list = {}) {
  return sycl_ext::aligned_alloc<T>(alignment, count, device, context, sycl::usm::alloc::device,
                                    list);
}

template <typename T = void>
T* aligned_alloc_device(std::size_t alignment, std::size_t count, const sycl::queue& queue,
                        const sycl::property_list& list = {}) {
  return sycl_ext::aligned_alloc<T>(alignment, count, queue, sycl::usm::alloc::device, list);
}

template <typename T = void>
T* aligned_alloc_shared(std::size_t alignment, std::size_t count, const sycl::device& device,
                        const sycl::context& context, const sycl::property_list& list = {}) {
  return sycl_ext::aligned_alloc<T>(alignment, count, device, context, sycl::usm::alloc::shared,
                                    list);
}

template <typename T = void>
T* aligned_alloc_shared(std::size_t alignment, std::size_t count, const sycl::queue& queue,
                        const sycl::property_list& list = {}) {
  return sycl_ext::aligned_alloc<T>(alignment, count, queue, sycl::usm::alloc::shared, list);
}

template <typename T = void>
T* malloc(std::size_t count, const sycl::device& device, const sycl::context& context,
          sycl::usm::alloc kind, const sycl::property_list& list = {}) {
  return sycl_ext::aligned_alloc<T>(0, count, device, context, kind, list);
}

template <typename T = void>
T* malloc(std::size_t count, const sycl::queue& queue, sycl::usm::alloc kind,
          const sycl::property_list& list = {}) {
  return sycl_ext::aligned_alloc<T>(0, count, queue, kind, list);
}

template <typename T = void>
T* malloc_host(std::size_t count, const sycl::context& context,
               const sycl::property_list& list = {}) {
  return sycl_ext::aligned_alloc_host<T>(0, count, context, list);
}

template <typename T = void>
T* malloc_host(std::size_t count, const sycl::queue& queue, const sycl::property_list& list = {}) {
  return sycl_ext::aligned_alloc_host<T>(0, count, queue, list);
}

template <typename T = void>
T* malloc_device(std::size_t count, const sycl::device& device, const sycl::context& context,
                 const sycl::property_list& list = {}) {
  return sycl_ext::aligned_alloc_device<T>(0, count, device, context, list);
}

template <typename T = void>
T* malloc_device(std::size_t count, const sycl::queue& queue,
                 const sycl::property_list& list = {}) {
  return sycl_ext::aligned_alloc_device<T>(0, count, queue, list);
}

template <typename T = void>
T* malloc_shared(std::size_t count, const sycl::device& device, const sycl::context& context,
                 const sycl::property_list& list = {}) {
  return sycl_ext::aligned_alloc_shared<T>(0, count, device, context, list);
}

template <typename T = void>
T* malloc_shared(std::size_t count, const sycl::queue& queue,
                 const sycl::property_list& list = {}) {
  return sycl_ext::aligned_alloc_shared<T>(0, count, queue, list);
}

/// It takes a block of any pool, and whatever sycl::free takes. It does not wait.
inline void free(void* block, const sycl::context& context) {
  if (block == nullptr) return;
  detail::with_sycl_errors([&] {
    const detail::BlockOwner owner = streampool::detail::owner_of(block);
    if (owner.native_device == nullptr &&
        sycl::get_pointer_type(block, context) != sycl::usm::alloc::unknown) {
      return sycl::free(block, context);
    }
    detail::Source* const source = detail::checked_source(owner, context);
    source != nullptr&& owner.is_default_pool
        ? source->default_pool(owner.kind)->pool.deallocate_sync(block)
        : deallocate_sync(block);
  });
}

inline void free(void* block, const sycl::queue& queue) {
  sycl_ext::free(block, detail::with_sycl_errors([&]() -> auto& {
                   return detail::QueueTable::find_source(queue, MemoryKind::host).context();
                 }));
}

using detail::intel::free;  // For an annotated_ptr.

/// Unlike SYCL's own, it knows a pool's blocks: a freed one is `unknown`.
inline sycl::usm::alloc get_pointer_type(const void* pointer, const sycl::context& context) {
  const detail::BlockOwner owner = streampool::detail::owner_of(pointer);
  const detail::Source* const source = detail::Source::find(owner.native_device);
  if (source == nullptr) return sycl::get_pointer_type(pointer, context);
  return source->context() == context && pointer_info(pointer) ? detail::to_sycl(owner.kind)
                                                               : sycl::usm::alloc::unknown;
}

/// For host memory, the context's first.
inline sycl::device get_pointer_device(const void* pointer, const sycl::context& context) {
  const sycl::usm::alloc kind = sycl_ext::get_pointer_type(pointer, context);
  if (kind == sycl::usm::alloc::unknown) {
    detail::fail(sycl::errc::invalid, "the pointer is in no live allocation of the context");
  }
  const detail::Source* const source =
      detail::Source::find(streampool::detail::owner_of(pointer).native_device);
  return source != nullptr && kind != sycl::usm::alloc::host
             ? source->sycl_device()
             : sycl::get_pointer_device(pointer, context);
}

}  // namespace streampool::sycl_ext
