#pragma once

#include <cstddef>
#include <optional>

#include "streampool/export.h"
#include "streampool/pool.hpp"
#include "streampool/queue.hpp"

namespace streampool {

/// Owns one block, frees it on its queue, and keeps that queue and the pool alive. The per-thread
/// default stream is another queue in each thread: such a buffer stays with the thread that uses
/// it.
class STREAMPOOL_API Buffer {
 public:
  Buffer() = default;
  /// From the default pool of the queue's device.
  Buffer(std::size_t size, const Queue& queue);
  Buffer(const Pool& pool, std::size_t size, const Queue& queue,
         std::size_t alignment = default_alignment);

  /// From Pool::allocate_sync. If the host can touch the pool's kind of memory, it may write to the
  /// block at once, before `queue` uses it.
  static Buffer for_host(const Pool& pool, std::size_t size, const Queue& queue,
                         std::size_t alignment = default_alignment);

  Buffer(Buffer&& other) noexcept;
  Buffer& operator=(Buffer&& other) noexcept;
  ~Buffer();

  template <typename T = void>
  [[nodiscard]] T* data() const noexcept {
    return static_cast<T*>(data_);
  }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }

  /// See Pool::record_use.
  void record_use(const Queue& queue) const;
  /// Free on `queue` instead, which the caller has ordered after the block's other users.
  void set_queue(const Queue& queue);
  /// Frees the block now. A failure is logged.
  void reset() noexcept;

 private:
  struct Owner {
    Pool pool;
    Queue queue;
  };

  std::optional<Owner> owner_;
  void* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace streampool
