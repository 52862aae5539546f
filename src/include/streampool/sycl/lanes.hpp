// Allocating and freeing in the order of one queue, on one source's pools. Not for direct use.
#pragma once

#include <cstddef>
#include <memory>
#include <sycl/sycl.hpp>
#include <utility>

#include "streampool/adapter_support.hpp"
#include "streampool/memory.hpp"
#include "streampool/queue.hpp"
#include "streampool/sycl/source.hpp"
#include "streampool/sycl/streams.hpp"

namespace streampool::sycl_ext::detail {

using streampool::detail::BlockOwner;

class Lane {
 public:
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;
  virtual ~Lane() = default;

  virtual void* allocate(const Pool& pool, std::size_t size) = 0;
  virtual void deallocate(void* block, const BlockOwner& owner) {
    owner.is_default_pool ? source_.default_pool(owner.kind)->pool.deallocate(block, queue_)
                          : streampool::deallocate(block, queue_);
  }

  [[nodiscard]] const Queue& queue() const { return queue_; }

 protected:
  Lane(Source& source, std::unique_ptr<Stream> stream)
      : source_(source), stream_(std::move(stream)) {}

 private:
  Source& source_;
  const std::unique_ptr<Stream> stream_;
  const Queue queue_ = Queue::wrap(source_.device(), stream_.get());
};

class InOrderLane final : public Lane {
 public:
  InOrderLane(Source& source, const sycl::queue& queue)
      : Lane(source, std::make_unique<InOrderStream>(queue)) {}

  void* allocate(const Pool& pool, std::size_t size) override {
    return pool.allocate(size, queue());
  }
};

}  // namespace streampool::sycl_ext::detail
