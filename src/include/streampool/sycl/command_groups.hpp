// Allocating and freeing as the command of a command group.
//
// A handler tells neither its queue nor what it depends on. The `submit` calls here know the queue.
// In any other command group a pool stands in for it, and a free is a host task.
#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <sycl/sycl.hpp>
#include <utility>
#include <vector>

#include "streampool/export.h"
#include "streampool/sycl/async_alloc.hpp"
#include "streampool/sycl/errors.hpp"
#include "streampool/sycl/lanes.hpp"

namespace streampool::sycl_ext {

namespace detail {

/// A call of `submit` that is under way on this thread.
class Submission {
 public:
  explicit Submission(const sycl::queue& queue)
      : queue_(queue), outer_(std::exchange(current(), this)) {}
  Submission(const Submission&) = delete;
  Submission& operator=(const Submission&) = delete;
  ~Submission() { current() = outer_; }

  // Visible, since the command group's function may be in another shared library.
  STREAMPOOL_API static Submission*& current() {
    static thread_local Submission* submission = nullptr;
    return submission;
  }

  [[nodiscard]] const sycl::queue& queue() const { return queue_; }

  /// The event of a group with no command would not follow an in-order queue's earlier work.
  void take_place_in_queue(sycl::handler& handler) const {
    if (queue_.is_in_order()) handler.ext_oneapi_barrier();
  }

  /// The queue holds the group's dependencies only once it has been submitted.
  void free_afterwards(void* block) { blocks_.push_back(block); }
  void finish(const sycl::event& group) const {
    if (!blocks_.empty()) QueueTable::find(queue_).expect(group);
    finish();
  }
  void finish() const {
    for (void* const block : blocks_) sycl_ext::async_free(queue_, block);
  }

 private:
  const sycl::queue& queue_;
  Submission* const outer_;
  std::vector<void*> blocks_;
};

/// One source's frees in command groups of unknown queues. Each is done once its host task has
/// been destroyed: after it has run, or with the graph that it is a node of.
class HostTaskFrees {
 public:
  explicit HostTaskFrees(Source& source)
      : lane_(source, [this] {
          const bool is_idle = ticket_.use_count() == 1;
          std::atomic_thread_fence(std::memory_order_acquire);
          return is_idle;
        }) {}

  STREAMPOOL_API static HostTaskFrees& of(Source& source) {
    static std::mutex mutex;
    static auto* const all = new std::map<Source*, HostTaskFrees>;  // They last as sources do.
    const std::lock_guard lock(mutex);
    return all->try_emplace(&source, source).first->second;
  }

  Lane& lane() { return lane_; }

  void add(sycl::handler& handler, void* block, const BlockOwner& owner) {
    handler.host_task([ticket = ticket_] {});
    lane_.deallocate(block, owner);
  }

 private:
  const std::shared_ptr<int> ticket_ = std::make_shared<int>();
  UnorderedLane lane_;
};

}  // namespace detail

// These two are as Intel's: `(queue, group)` or `(queue, properties, group)`.

template <typename... Arguments>
sycl::event submit_with_event(const sycl::queue& queue, Arguments&&... arguments) {
  detail::Submission submission(queue);
  sycl::event event =
      detail::intel::submit_with_event(queue, std::forward<Arguments>(arguments)...);
  submission.finish(event);
  return event;
}

template <typename... Arguments>
void submit(const sycl::queue& queue, Arguments&&... arguments) {
  if (!queue.is_in_order()) {
    sycl_ext::submit_with_event(queue, std::forward<Arguments>(arguments)...);
    return;
  }
  detail::Submission submission(queue);
  detail::intel::submit(queue, std::forward<Arguments>(arguments)...);
  submission.finish();
}

/// Only in a group that is given to `submit` or `submit_with_event` above.
inline void* async_malloc(sycl::handler& handler, sycl::usm::alloc kind, std::size_t size) {
  const detail::Submission* const submission = detail::Submission::current();
  if (submission == nullptr) {
    detail::fail(sycl::errc::feature_not_supported,
                 "a handler does not tell its device: submit the group with sycl_ext::submit or "
                 "submit_with_event, or name a pool with async_malloc_from_pool");
  }
  if (detail::is_recording(submission->queue())) {
    return detail::intel::async_malloc(handler, kind, size);
  }
  submission->take_place_in_queue(handler);
  return sycl_ext::async_malloc(submission->queue(), kind, size);
}

inline void* async_malloc_from_pool(sycl::handler& handler, std::size_t size,
                                    const memory_pool& pool) {
  return detail::with_sycl_errors([&] {
    const detail::PoolState& from = detail::PoolAccess::state(pool);
    const detail::Submission* const submission = detail::Submission::current();
    if (submission == nullptr) {
      return detail::allocate_on(detail::HostTaskFrees::of(from.source).lane(), from, size);
    }
    const sycl::queue& queue = submission->queue();
    if (detail::is_recording(queue)) {
      detail::check_serves(from, detail::QueueTable::find(queue));
      return detail::allocate_in_graph(handler, queue, size, from);
    }
    submission->take_place_in_queue(handler);
    return sycl_ext::async_malloc_from_pool(queue, size, pool);
  });
}

/// The block is dead once the group's dependencies are done.
inline void async_free(sycl::handler& handler, void* block) {
  if (block == nullptr) return;
  detail::with_sycl_errors([&] {
    detail::Submission* const submission = detail::Submission::current();
    if (submission == nullptr) {
      const detail::BlockOwner owner = streampool::detail::owner_of(block);
      detail::Source* const source = detail::Source::find(owner.native_device);
      if (source == nullptr) detail::reject_block(owner);
      return detail::HostTaskFrees::of(*source).add(handler, block, owner);
    }
    if (detail::is_recording(submission->queue())) return detail::intel::async_free(handler, block);
    detail::checked_owner(block, detail::QueueTable::find(submission->queue()));
    submission->take_place_in_queue(handler);
    submission->free_afterwards(block);
  });
}

}  // namespace streampool::sycl_ext
