#pragma once

#include <cstddef>
#include <memory>

#include "streampool/export.h"
#include "streampool/queue.hpp"

namespace streampool {

namespace detail {
struct GrowableBufferState;
}

/// A buffer that grows in place: it never copies or changes address, so it may grow while queues
/// use it. Its memory comes straight from the driver, and is never unmapped under their work.
class STREAMPOOL_API GrowableBuffer {
 public:
  /// Like one that was reset or moved from: its `max_size` is 0.
  GrowableBuffer() noexcept;
  /// Reserves addresses for `max_size` bytes on the queue's device, and starts at size 0. Keeps
  /// the queue alive. Throws OutOfMemory or Error.
  GrowableBuffer(std::size_t max_size, const Queue& queue);

  GrowableBuffer(GrowableBuffer&& other) noexcept;
  GrowableBuffer& operator=(GrowableBuffer&& other) noexcept;
  /// Blocks, like `reset`.
  ~GrowableBuffer();

  template <typename T = void>
  [[nodiscard]] T* data() const noexcept {
    return static_cast<T*>(start());
  }
  [[nodiscard]] std::size_t size() const noexcept;
  /// The bytes that have memory behind them.
  [[nodiscard]] std::size_t capacity() const noexcept;
  [[nodiscard]] std::size_t max_size() const noexcept;

  /// Never waits for a queue. New bytes are usable at once, and not cleared; a smaller size keeps
  /// the capacity. Throws OutOfMemory or Error, and then changes nothing.
  void resize(std::size_t size);
  /// Gives back the memory beyond `size`, all but less than 32 MiB. If there is any to give, it
  /// first blocks until the buffer's queues have done the work that they hold.
  void shrink_to_fit();

  /// Adds `queue` to the buffer's queues, and keeps it alive.
  void record_use(const Queue& queue);
  /// Blocks until the buffer's queues have done their work, then frees memory and addresses. A
  /// failure is logged, and the memory stays mapped for good.
  void reset() noexcept;

 private:
  [[nodiscard]] void* start() const noexcept;

  std::unique_ptr<detail::GrowableBufferState> state_;
};

}  // namespace streampool
