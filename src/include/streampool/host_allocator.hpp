// A standard allocator and a std::pmr::memory_resource, for memory that the host may touch.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <optional>
#include <type_traits>

#include "streampool/adapter_support.hpp"
#include "streampool/buffer.hpp"
#include "streampool/error.hpp"
#include "streampool/pool.hpp"
#include "streampool/queue.hpp"

namespace streampool {

namespace detail {

class HostMemory {
 public:
  HostMemory(const Pool& pool, const std::optional<Queue>& queue) : pool_(pool), queue_(queue) {
    if (pool.kind() == MemoryKind::device) {
      throw Error(ErrorCode::invalid_argument,
                  "the host cannot touch device memory: use a pool of a host or shared kind");
    }
    if (pool.device().backend() == Backend::sim) {
      throw Error(ErrorCode::invalid_argument, "the host cannot touch a simulated device's memory");
    }
    // Refuses a queue of another device now, since a free could only log it.
    if (queue) Buffer::for_host(pool, 0, *queue);
  }

  [[nodiscard]] void* allocate(std::size_t size, std::size_t alignment) const {
    if (!needs_padding(alignment)) {
      return pool_.allocate_sync(std::max<std::size_t>(size, 1), alignment);
    }
    if (size > SIZE_MAX - alignment) throw std::bad_array_new_length();
    auto* const block = static_cast<std::byte*>(pool_.allocate_sync(size + alignment));
    void* const memory = block + (alignment - reinterpret_cast<std::uintptr_t>(block) % alignment);
    padded_block(memory) = block;
    return memory;
  }

  void deallocate(void* memory, std::size_t alignment) const noexcept {
    void* const block = needs_padding(alignment) ? padded_block(memory) : memory;
    free_or_log([&] { queue_ ? pool_.deallocate(block, *queue_) : pool_.deallocate_sync(block); });
  }

  bool operator==(const HostMemory& other) const noexcept {
    return pool_ == other.pool_ && queue_ == other.queue_;
  }

 private:
  /// Whether it is a valid alignment, but beyond a pool's own.
  static bool needs_padding(std::size_t alignment) {
    return alignment > (2 << 20) && (alignment & (alignment - 1)) == 0;
  }
  static void*& padded_block(void* memory) { return static_cast<void**>(memory)[-1]; }

  Pool pool_;
  std::optional<Queue> queue_;
};

}  // namespace detail

/// For the standard containers, from a pool of any kind but `device`. The host may touch new memory
/// at once. Freed memory awaits the work that `queue` holds; with no queue, its work must be done.
template <typename T>
class HostAllocator {
 public:
  using value_type = T;
  // Memory takes its pool and its queue along.
  using propagate_on_container_move_assignment = std::true_type;
  using propagate_on_container_swap = std::true_type;

  explicit HostAllocator(const Pool& pool) : memory_(pool, std::nullopt) {}
  HostAllocator(const Pool& pool, const Queue& queue) : memory_(pool, queue) {}
  template <typename U>
  // NOLINTNEXTLINE(google-explicit-constructor): containers convert allocators implicitly.
  HostAllocator(const HostAllocator<U>& other) noexcept : memory_(other.memory_) {}

  [[nodiscard]] T* allocate(std::size_t count) const {
    return static_cast<T*>(memory_.allocate(detail::array_size<T>(count), alignof(T)));
  }
  void deallocate(T* values, std::size_t /*count*/) const noexcept {
    memory_.deallocate(values, alignof(T));
  }

  template <typename U>
  bool operator==(const HostAllocator<U>& other) const noexcept {
    return memory_ == other.memory_;
  }
  template <typename U>
  bool operator!=(const HostAllocator<U>& other) const noexcept {
    return !(memory_ == other.memory_);
  }

 private:
  template <typename U>
  friend class HostAllocator;

  detail::HostMemory memory_;
};

/// HostAllocator, for the std::pmr containers.
class HostResource final : public std::pmr::memory_resource {
 public:
  explicit HostResource(const Pool& pool) : memory_(pool, std::nullopt) {}
  HostResource(const Pool& pool, const Queue& queue) : memory_(pool, queue) {}

 private:
  void* do_allocate(std::size_t size, std::size_t alignment) override {
    return memory_.allocate(size, alignment);
  }
  void do_deallocate(void* memory, std::size_t /*size*/, std::size_t alignment) override {
    memory_.deallocate(memory, alignment);
  }
  [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override {
    const auto* const resource = dynamic_cast<const HostResource*>(&other);
    return resource != nullptr && memory_ == resource->memory_;
  }

  detail::HostMemory memory_;
};

}  // namespace streampool
