#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "streampool/pool.hpp"
#include "streampool/queue.hpp"

namespace streampool::test {

/// Dropping the last copy drops the queue, in the way that its allocator allows, and does not wait.
struct Stream {
  void* native = nullptr;
  std::optional<Queue> queue;
  std::shared_ptr<void> owner;
};

/// One way into a pool.
class Allocator {
 public:
  explicit Allocator(const Pool& pool) : pool_(pool) {}
  virtual ~Allocator() = default;

  [[nodiscard]] const Pool& pool() const { return pool_; }

  virtual Stream create_stream() = 0;
  /// For CUDA's default streams.
  virtual Stream wrap_stream(void* native) = 0;

  /// Whether it takes an alignment, and has `record_use`. The C functions have neither.
  [[nodiscard]] virtual bool has_full_api() const = 0;
  /// Null when memory has run out.
  virtual void* allocate(std::size_t size, std::size_t alignment, const Stream& stream) = 0;
  virtual void deallocate(void* block, const Stream& stream) = 0;
  virtual void record_use(void* block, const Stream& stream) = 0;

 private:
  const Pool pool_;
};

}  // namespace streampool::test
