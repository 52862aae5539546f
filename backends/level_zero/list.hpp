#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "backends/level_zero/event_pool.hpp"
#include "backends/level_zero/hardware.hpp"
#include "backends/level_zero/task_thread.hpp"
#include "backends/level_zero/types.hpp"
#include "backends/recursive_mutex.hpp"

namespace streampool::level_zero {

/// An immediate command list, made thread-safe and in order.
class List {
 public:
  /// Creates one. Without an `engine` of the compute group, the driver chooses.
  List(EventPool& events, const Device& device, ze_context_handle_t context,
       std::optional<std::uint32_t> engine);
  /// Borrows the caller's, of which Level Zero cannot say whether it is in order.
  List(EventPool& events, const Device& device, ze_context_handle_t context,
       ze_command_list_handle_t borrowed);
  List(const List&) = delete;
  List& operator=(const List&) = delete;
  /// Blocks like `finish`. If work may still run then, the list and what it uses are leaked.
  ~List();

  /// A number that no list has had.
  static std::uint64_t new_id();

  [[nodiscard]] ze_command_list_handle_t handle() const { return handle_; }
  [[nodiscard]] const Device& device() const { return device_; }
  [[nodiscard]] std::uint64_t id() const { return id_; }
  [[nodiscard]] bool is_owned() const { return is_owned_; }
  [[nodiscard]] bool is_in_order() const { return is_in_order_; }
  [[nodiscard]] bool is_capturing();

  /// Calls `append`, whose commands run after all earlier ones and before all later ones. They may
  /// read `argument` until they have run.
  void enqueue(const std::function<void()>& append, std::shared_ptr<const void> argument = nullptr);
  /// Signalled after all that the list holds now.
  Event record();
  /// Like `record`. In a capture it appends nothing and gives the newest event, if there is one.
  Event record_last();
  /// Keeps `argument` until the wait is over.
  void wait(Event event, std::shared_ptr<const void> argument = nullptr);
  /// Reads the source in list order, and does not wait for a task, whatever the memory.
  void copy(Address to, Address from, std::size_t size,
            std::shared_ptr<const void> argument = nullptr);
  void submit(std::function<void()> task);
  void synchronize();
  /// Blocks until the work is done, or has gone with its device. False if some may still run. It
  /// does not touch a borrowed list, whose work counts up to the last event.
  [[nodiscard]] bool finish() noexcept;

 private:
  using Arguments = std::vector<std::shared_ptr<const void>>;

  /// A barrier, with what must last until it has run.
  struct Barrier {
    Event signal;
    Event awaited;
    Arguments arguments;
  };

  /// What the work that may not have run yet uses.
  struct Backlog {
    std::deque<Barrier> barriers;
    /// Of commands that no barrier follows yet.
    Arguments trailing_arguments;
    Backlog* next_abandoned = nullptr;
  };

  /// Throws if what is appended would go into a graph, or never run.
  void check_can_append() SP_REQUIRES(mutex_);
  void keep_in_order();
  void copy_pageable(Address to, Address from, std::size_t size,
                     std::shared_ptr<const void> argument);
  Event append_barrier(Event awaited, std::shared_ptr<const void> argument) SP_REQUIRES(mutex_);
  void drop_finished_barriers() SP_REQUIRES(mutex_);

  EventPool& events_;
  const Device& device_;
  ze_context_handle_t context_;
  const std::uint64_t id_ = new_id();
  const bool is_owned_;
  ze_command_list_handle_t handle_ = nullptr;
  bool is_in_order_ = false;

  RecursiveMutex mutex_;
  std::unique_ptr<Backlog> backlog_ SP_GUARDED_BY(mutex_) = std::make_unique<Backlog>();
  /// Whether the last barrier may finish before some of the work.
  bool has_unrecorded_work_ SP_GUARDED_BY(mutex_) = false;
  /// The signal of the newest barrier that waits for an event, until that is known to have run.
  Event::weak_type last_wait_ SP_GUARDED_BY(mutex_);
  std::optional<TaskThread> tasks_ SP_GUARDED_BY(mutex_);
};

[[noreturn]] void refuse_capture();

}  // namespace streampool::level_zero
