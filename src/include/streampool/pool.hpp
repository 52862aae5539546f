#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <utility>

#include "streampool/budget.hpp"
#include "streampool/device.hpp"
#include "streampool/export.h"
#include "streampool/queue.hpp"

namespace streampool {

namespace detail {
class PoolState;
}

inline constexpr std::size_t default_alignment = 256;

struct PoolStats {
  std::size_t allocated_bytes = 0;  ///< In live blocks, after rounding.
  std::size_t reserved_bytes = 0;   ///< Taken from the driver.
  std::size_t peak_reserved_bytes = 0;
  std::uint64_t driver_calls = 0;  ///< Calls that took, mapped or returned memory.
  std::uint64_t stitches = 0;      ///< Times that scattered pages were mapped side by side.
  std::uint64_t waits = 0;         ///< Times that one queue was made to wait for another.
};

/// A shared handle to a caching pool of one device's memory. Every call is thread-safe.
class STREAMPOOL_API Pool {
 public:
  /// `knobs`, such as "limit=8G,mapping=off", override those in STREAMPOOL_CONF.
  explicit Pool(const Device& device, std::string_view knobs = {});
  Pool(const Device& device, const Budget& budget, std::string_view knobs = {});

  Pool(const Pool&) = default;  // No move: a handle is never empty.
  Pool& operator=(const Pool&) = default;

  [[nodiscard]] Device device() const;

  /// A block for work enqueued on `queue` from now on; null for size 0. `alignment` is a power of
  /// two up to 2 MiB. Throws OutOfMemory or Error.
  [[nodiscard]] void* allocate(std::size_t size, const Queue& queue,
                               std::size_t alignment = default_alignment) const;
  /// Like `allocate`, but gives null on any failure. The cause of an Error goes to stderr.
  [[nodiscard]] void* try_allocate(std::size_t size, const Queue& queue,
                                   std::size_t alignment = default_alignment) const noexcept;

  /// The block is dead once the work that `queue` holds now is done. Any queue of the device will
  /// do. Null is ignored; any other pointer that is not a live block of this pool throws Error.
  void deallocate(void* block, const Queue& queue) const;

  /// `queue` uses the block too: its free also waits for the work that `queue` holds by then.
  void record_use(void* block, const Queue& queue) const;

  /// Gives idle memory back to the driver, and returns how much. It does not block: memory that
  /// queues may still be using stays.
  std::size_t trim() const { return trim_to(0); }
  /// The same, but stops once no more than `reserved_bytes` are reserved.
  std::size_t trim_to(std::size_t reserved_bytes) const;

  /// The cap on reserved bytes, or `no_limit`.
  [[nodiscard]] std::size_t limit() const noexcept;
  /// The pool never grows past `limit` from now on. Memory above it goes back at once if it is
  /// idle, and otherwise at the first Queue::synchronize that finds it so.
  void set_limit(std::size_t limit) const;

  /// `handler` is called, with the size asked for, by an allocation that is about to fail. It may
  /// free blocks, and returns true for another try. An empty one removes the last.
  void on_out_of_memory(std::function<bool(std::size_t)> handler) const;

  /// Exact while no other thread uses the pool.
  [[nodiscard]] PoolStats stats() const;

  bool operator==(const Pool& other) const noexcept;

 private:
  friend detail::Access;
  explicit Pool(std::shared_ptr<detail::PoolState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::PoolState> state_;
};

}  // namespace streampool
