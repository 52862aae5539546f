// Frees that each await one command, and no queue. Not for direct use.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <sycl/sycl.hpp>
#include <utility>

#include "streampool/export.h"
#include "streampool/memory.hpp"
#include "streampool/sycl/pacer.hpp"
#include "streampool/sycl/source.hpp"
#include "streampool/sycl/streams.hpp"

namespace streampool::sycl_ext::detail {

/// 0 for what is no block.
inline std::size_t size_of(const void* block) {
  const std::optional<PointerInfo> info = pointer_info(block);
  return info ? info->size : 0;
}

/// Commands in the order of their frees. Each counts as done only with all before it.
class CommandStream final : public Stream {
 public:
  using IsDone = std::function<bool()>;

  void add(IsDone is_done, std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    pending_.push_back({std::move(is_done), bytes});
    pending_bytes_ += bytes;
  }

  std::size_t poll_pending_bytes() {
    const std::lock_guard lock(mutex_);
    poll();
    return pending_bytes_;
  }

  std::unique_ptr<Marker> mark() override {
    const std::lock_guard lock(mutex_);
    return std::make_unique<CountMarker>(*this, done_count_ + pending_.size());
  }

 private:
  struct Command {
    IsDone is_done;
    std::size_t bytes = 0;
  };

  class CountMarker final : public Marker {
   public:
    CountMarker(CommandStream& stream, std::uint64_t count) : stream_(stream), count_(count) {}

    bool is_reached() override {
      const std::lock_guard lock(stream_.mutex_);
      stream_.poll();
      return stream_.done_count_ >= count_;
    }

   private:
    CommandStream& stream_;
    const std::uint64_t count_;
  };

  void poll() {
    for (; !pending_.empty() && pending_.front().is_done(); pending_.pop_front()) {
      pending_bytes_ -= pending_.front().bytes;
      ++done_count_;
    }
  }

  std::mutex mutex_;
  std::deque<Command> pending_;
  std::size_t pending_bytes_ = 0;
  std::uint64_t done_count_ = 0;
};

/// One source's. They are spread over streams, so that a stalled command holds back few others.
class CommandFrees {
 public:
  explicit CommandFrees(Source& source) : source_(source) {}

  // They last as sources do, and are visible for the same reason.
  STREAMPOOL_API static CommandFrees& of(Source& source) {
    static std::mutex mutex;
    static auto* const all = new std::map<Source*, CommandFrees>;
    const std::lock_guard lock(mutex);
    return all->try_emplace(&source, source).first->second;
  }

  /// A block with no pending work.
  void* allocate(const Pool& pool, std::size_t size) {
    const auto poll = [&] { return poll_pending_bytes(); };
    pacer_.pause_while_far_ahead(pool, poll(), poll);
    return pool.allocate_sync(size);
  }

  void free_after(const sycl::event& command, void* block) {
    free_when([command] { return is_complete(command); }, block);
  }

  /// Makes a host task the group's command. The free is done once that has been destroyed: after it
  /// has run, or with the graph that it is a node of.
  void free_in(sycl::handler& handler, void* block) {
    const auto ticket = std::make_shared<int>();
    handler.host_task([ticket] {});
    free_when([held = std::weak_ptr(ticket)] { return held.lock() == nullptr; }, block);
  }

 private:
  static constexpr std::size_t kMaxStreams = 16;

  struct Entry {
    explicit Entry(const Device& device)
        : queue(Queue::wrap(device, static_cast<Stream*>(&stream))) {}

    CommandStream stream;
    const Queue queue;
  };

  void free_when(CommandStream::IsDone is_done, void* block) {
    const std::size_t size = size_of(block);
    std::unique_lock lock(mutex_);
    Entry& entry = choose_stream();
    entry.stream.add(std::move(is_done), size);
    lock.unlock();
    streampool::deallocate(block, entry.queue);
  }

  /// With none idle it is the last one again, so that the others can drain.
  Entry& choose_stream() {
    const auto idle = std::find_if(entries_.begin(), entries_.end(), [](Entry& entry) {
      return entry.stream.poll_pending_bytes() == 0;
    });
    if (idle != entries_.end()) {
      last_ = &*idle;
    } else if (entries_.size() < kMaxStreams) {
      last_ = &entries_.emplace_back(source_.device());
    }
    return *last_;
  }

  std::size_t poll_pending_bytes() {
    const std::lock_guard lock(mutex_);
    std::size_t bytes = 0;
    for (Entry& entry : entries_) bytes += entry.stream.poll_pending_bytes();
    return bytes;
  }

  Source& source_;
  Pacer pacer_;
  std::mutex mutex_;
  std::deque<Entry> entries_;
  Entry* last_ = nullptr;
};

}  // namespace streampool::sycl_ext::detail
