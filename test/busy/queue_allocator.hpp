#pragma once

#include "streampool/error.hpp"
#include "test/busy/allocator.hpp"

namespace streampool::test {

/// The C++ API.
class QueueAllocator : public Allocator {
 public:
  using Allocator::Allocator;

  Stream create_stream() override { return to_stream(Queue(pool().device())); }
  Stream wrap_stream(void* native) override {
    return to_stream(Queue::wrap(pool().device(), native));
  }

  [[nodiscard]] bool has_full_api() const override { return true; }

  void* allocate(std::size_t size, std::size_t alignment, const Stream& stream) override {
    try {
      return pool().allocate(size, *stream.queue, alignment);
    } catch (const OutOfMemory&) {
      return nullptr;
    }
  }
  void deallocate(void* block, const Stream& stream) override {
    pool().deallocate(block, *stream.queue);
  }
  void record_use(void* block, const Stream& stream) override {
    pool().record_use(block, *stream.queue);
  }

 private:
  static Stream to_stream(const Queue& queue) { return {.native = queue.native(), .queue = queue}; }
};

}  // namespace streampool::test
