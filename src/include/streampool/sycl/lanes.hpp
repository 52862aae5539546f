// Allocating and freeing in the order of one queue, on one source's pools. Not for direct use.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <sycl/sycl.hpp>
#include <thread>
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

/// What has been freed on an unordered stream since it was last seen idle.
class Backlog {
 public:
  using IsIdle = UnorderedStream::IsIdle;

  explicit Backlog(IsIdle is_idle) : is_idle_(std::move(is_idle)) {}

  void add(std::size_t bytes) { bytes_ += bytes; }

  bool is_idle() {
    if (!is_idle_()) return false;
    bytes_ = 0;
    timeouts_ = 0;
    return true;
  }

  /// A stream that is never idle would take ever more memory. Its work may be waiting for this very
  /// thread, so a pause ends; the next is twice as long, so that slow work is outlasted in the end.
  void pause_if_above(std::size_t allowance) {
    if (bytes_ <= allowance) return;
    const auto end = std::chrono::steady_clock::now() +
                     kFirstPause * (1 << std::min(timeouts_.load(), kMaxDoublings));
    while (!is_idle()) {
      if (std::chrono::steady_clock::now() >= end) {
        bytes_ = 0;
        ++timeouts_;
        return;
      }
      std::this_thread::sleep_for(kPollInterval);
    }
  }

 private:
  static constexpr std::chrono::milliseconds kFirstPause{20};
  static constexpr int kMaxDoublings = 8;

  const IsIdle is_idle_;
  // They only pace the host, so a lost update does no harm.
  std::atomic<std::size_t> bytes_{0};
  std::atomic<int> timeouts_{0};
};

/// For commands that run in any order. It hands out only memory with no pending work, and takes a
/// free to follow all that the stream holds. So it never has to order one command behind another.
class UnorderedLane final : public Lane {
 public:
  UnorderedLane(Source& source, Backlog::IsIdle is_idle)
      : UnorderedLane(source, std::make_shared<Backlog>(std::move(is_idle))) {}

  void* allocate(const Pool& pool, std::size_t size) override {
    backlog_->pause_if_above(std::min(kMaxBacklog, pool.limit() / 4));
    return pool.allocate_sync(size);
  }

  void deallocate(void* block, const BlockOwner& owner) override {
    const std::optional<PointerInfo> info = pointer_info(block);
    Lane::deallocate(block, owner);
    if (info) backlog_->add(info->size);
  }

 private:
  static constexpr std::size_t kMaxBacklog = std::size_t{128} << 20;

  UnorderedLane(Source& source, const std::shared_ptr<Backlog>& backlog)
      : Lane(source, std::make_unique<UnorderedStream>([backlog] { return backlog->is_idle(); })),
        backlog_(backlog) {}

  const std::shared_ptr<Backlog> backlog_;
};

}  // namespace streampool::sycl_ext::detail
