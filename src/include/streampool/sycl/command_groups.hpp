// Allocating and freeing as the command of a command group.
//
// A handler tells neither its queue nor what it depends on. The `submit` calls here know the queue
// and the group's event. In any other group the command is a host task.
#pragma once

#include <cstddef>
#include <sycl/sycl.hpp>
#include <utility>

#include "streampool/export.h"
#include "streampool/sycl/async_alloc.hpp"
#include "streampool/sycl/command_frees.hpp"
#include "streampool/sycl/errors.hpp"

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

  /// The event of a group with no command follows neither an in-order queue's work nor a barrier.
  void add_command(sycl::handler& handler) const {
    if (queue_.is_in_order()) return handler.ext_oneapi_barrier();
    handler.memset(QueueTable::find(queue_).source(MemoryKind::device).scratch_byte(), 0, 1);
  }

  /// The free has to follow the group, which has yet to be submitted.
  void free_afterwards(void* block, Source& source) {
    block_ = block;
    source_ = &source;
  }

  /// `group` may be left out for an in-order queue.
  void finish(const sycl::event* group = nullptr) const {
    if (block_ == nullptr) return;
    if (queue_.is_in_order()) return sycl_ext::async_free(queue_, block_);
    with_sycl_errors([&] { CommandFrees::of(*source_).free_after(*group, block_); });
  }

 private:
  const sycl::queue& queue_;
  Submission* const outer_;
  void* block_ = nullptr;
  Source* source_ = nullptr;
};

inline void add_empty_task(sycl::handler& handler) {
  handler.host_task([] {});
}

}  // namespace detail

// These two are as Intel's: `(queue, group)` or `(queue, properties, group)`.

template <typename... Arguments>
sycl::event submit_with_event(const sycl::queue& queue, Arguments&&... arguments) {
  detail::Submission submission(queue);
  sycl::event event =
      detail::intel::submit_with_event(queue, std::forward<Arguments>(arguments)...);
  submission.finish(&event);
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
  submission->add_command(handler);
  return sycl_ext::async_malloc(submission->queue(), kind, size);
}

inline void* async_malloc_from_pool(sycl::handler& handler, std::size_t size,
                                    const memory_pool& pool) {
  return detail::with_sycl_errors([&] {
    const detail::PoolState& from = detail::PoolAccess::state(pool);
    const detail::Submission* const submission = detail::Submission::current();
    if (submission == nullptr) {
      detail::add_empty_task(handler);
      return detail::allocate_on(detail::CommandFrees::of(from.source), from, size);
    }
    const sycl::queue& queue = submission->queue();
    if (detail::is_recording(queue)) {
      detail::check_serves(from, detail::QueueTable::find(queue));
      return detail::allocate_in_graph(handler, queue, size, from);
    }
    submission->add_command(handler);
    return sycl_ext::async_malloc_from_pool(queue, size, pool);
  });
}

/// The block is dead once the group's dependencies are done.
inline void async_free(sycl::handler& handler, void* block) {
  detail::with_sycl_errors([&] {
    detail::Submission* const submission = detail::Submission::current();
    if (submission != nullptr && !detail::is_recording(submission->queue())) {
      submission->add_command(handler);
      if (block == nullptr) return;
      const detail::QueueState& queue = detail::QueueTable::find(submission->queue());
      submission->free_afterwards(block, queue.source(detail::checked_owner(block, queue).kind));
    } else if (block == nullptr) {
      detail::add_empty_task(handler);
    } else {
      detail::free_with_task(handler, block, /*may_be_a_graphs=*/submission != nullptr);
    }
  });
}

}  // namespace streampool::sycl_ext
