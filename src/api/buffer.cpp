#include "streampool/buffer.hpp"

#include <utility>

#include "src/base/access.hpp"
#include "src/base/errors.hpp"
#include "src/runtime/pool_state.hpp"
#include "src/runtime/queue_state.hpp"

namespace streampool {
namespace {

void check_queue(const Pool& pool, const Queue& queue) {
  using detail::Access;
  Access::state(pool)->engine().check_serves(*Access::state(queue)->device());
}

}  // namespace

Buffer::Buffer(std::size_t size, const Queue& queue)
    : Buffer(queue.device().default_pool(), size, queue) {}

Buffer::Buffer(const Pool& pool, std::size_t size, const Queue& queue, std::size_t alignment)
    : owner_({pool, queue}), data_(pool.allocate(size, queue, alignment)), size_(size) {}

Buffer Buffer::for_host(const Pool& pool, std::size_t size, const Queue& queue,
                        std::size_t alignment) {
  check_queue(pool, queue);
  Buffer buffer;
  buffer.owner_ = {pool, queue};
  buffer.data_ = pool.allocate_sync(size, alignment);
  buffer.size_ = size;
  return buffer;
}

Buffer::Buffer(Buffer&& other) noexcept { *this = std::move(other); }

Buffer& Buffer::operator=(Buffer&& other) noexcept {
  if (this != &other) {
    reset();
    owner_ = std::exchange(other.owner_, std::nullopt);
    data_ = std::exchange(other.data_, nullptr);
    size_ = std::exchange(other.size_, 0);
  }
  return *this;
}

Buffer::~Buffer() { reset(); }

void Buffer::record_use(const Queue& queue) const {
  if (owner_) owner_->pool.record_use(data_, queue);
}

void Buffer::set_queue(const Queue& queue) {
  if (!owner_) return;
  check_queue(owner_->pool, queue);
  owner_->queue = queue;
}

void Buffer::reset() noexcept {
  if (!owner_) return;
  const Owner& owner = *owner_;
  detail::logging_failure("freeing a buffer", [&] { owner.pool.deallocate(data_, owner.queue); });
  owner_.reset();
  data_ = nullptr;
  size_ = 0;
}

}  // namespace streampool
