#include "backends/level_zero/list.hpp"

#include <atomic>
#include <tuple>
#include <utility>

#include "pool/base/log.hpp"

namespace streampool::level_zero {
namespace {

/// ZE_COMMAND_QUEUE_FLAG_IN_ORDER, from version 1.7.
constexpr ze_command_queue_flags_t kInOrder = ZE_BIT(1);

/// Intel's driver may copy pageable memory on the calling thread: on some GPUs, 10 MiB of it.
constexpr std::size_t kLargestHostCopy = 16 * engine::kMiB;

/// Imported memory counts too, which does no harm.
bool is_pageable(ze_context_handle_t context, Address address) {
  ze_memory_allocation_properties_t found{.stype = ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES};
  ze().get_allocation(context, to_pointer(address), &found, nullptr);
  return found.type == ZE_MEMORY_TYPE_UNKNOWN;
}

}  // namespace

void refuse_capture() {
  throw_unsupported("the command list is capturing a graph for replay, which is not supported");
}

std::uint64_t List::new_id() {
  static std::atomic<std::uint64_t> next = 1;
  return next++;
}

List::List(EventPool& events, const Device& device, ze_context_handle_t context,
           std::optional<std::uint32_t> engine)
    : events_(events), device_(device), context_(context), is_owned_(true) {
  events.health().watch(device.handle);
  ze_command_queue_desc_t plain{.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
                                .ordinal = device.compute->ordinal,
                                .index = engine.value_or(0),
                                .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS,
                                .priority = ZE_COMMAND_QUEUE_PRIORITY_NORMAL};
  if (engine) plain.flags = ZE_COMMAND_QUEUE_FLAG_EXPLICIT_ONLY;
  // An older driver may ignore the flag. An older validation layer rejects it, whatever the driver.
  if (device.driver.has_version(1, 7)) {
    ze_command_queue_desc_t in_order = plain;
    in_order.flags |= kInOrder;
    is_in_order_ =
        ze().create_immediate_list.is_granted(context, device.handle, &in_order, &handle_);
  }
  if (!is_in_order_) ze().create_immediate_list(context, device.handle, &plain, &handle_);
}

List::List(EventPool& events, const Device& device, ze_context_handle_t context,
           ze_command_list_handle_t borrowed)
    : events_(events), device_(device), context_(context), is_owned_(false), handle_(borrowed) {
  events.health().watch(device.handle);
}

List::~List() {
  const bool is_idle = finish();
  tasks_.reset();
  if (is_idle) {
    if (is_owned_) ze().destroy_list.release(handle_);
    return;
  }
  events_.health().note_abandoned_list();
  static std::atomic<Backlog*> abandoned = nullptr;
  Backlog* const backlog = backlog_.release();
  backlog->next_abandoned = abandoned.exchange(backlog);
}

bool List::finish() noexcept {
  Health& health = events_.health();
  if (health.has_failed() && is_lost(device_.handle)) return true;
  const auto await_end = [&] {
    const LockGuard lock(mutex_);
    if (is_owned_ && has_unrecorded_work_) record_last();
    if (!backlog_->barriers.empty()) events_.await(backlog_->barriers.back().signal.get());
  };
  return health.retry("closing a queue", await_end) || is_lost(device_.handle);
}

bool List::is_capturing() {
  const LockGuard lock(mutex_);
  return device_.driver.is_capturing(handle_);
}

void List::check_can_append() {
  if (is_capturing()) refuse_capture();
  events_.health().check();
}

void List::keep_in_order() {
  if (!is_in_order_) ze().append_barrier(handle_, nullptr, 0, nullptr);
}

// A barrier holds back all later commands. Unless it waits for an event, it also follows all
// earlier ones. So barriers finish in order.
Event List::append_barrier(Event awaited, std::shared_ptr<const void> argument) {
  drop_finished_barriers();
  ze_event_handle_t waits = awaited.get();
  const bool has_wait = waits != nullptr;
  std::deque<Barrier>& barriers = backlog_->barriers;
  Barrier& barrier = barriers.emplace_back(Barrier{events_.take(), std::move(awaited)});
  ScopeGuard adding([&] { barriers.pop_back(); });
  if (argument) barrier.arguments.push_back(std::move(argument));
  ze().append_barrier.unless_exited(handle_, barrier.signal.get(), has_wait ? 1 : 0,
                                    has_wait ? &waits : nullptr);
  adding.dismiss();
  if (has_wait) {
    last_wait_ = barrier.signal;
  } else {
    barrier.arguments.swap(backlog_->trailing_arguments);
    has_unrecorded_work_ = false;
  }
  return barrier.signal;
}

void List::drop_finished_barriers() {
  std::deque<Barrier>& barriers = backlog_->barriers;
  while (!barriers.empty() && is_signalled(barriers.front().signal.get())) barriers.pop_front();
}

void List::enqueue(const std::function<void()>& append, std::shared_ptr<const void> argument) {
  const LockGuard lock(mutex_);
  check_can_append();
  keep_in_order();
  const bool has_argument = argument != nullptr;
  if (has_argument) backlog_->trailing_arguments.push_back(std::move(argument));
  has_unrecorded_work_ = true;
  // `append` may throw after it has appended something.
  ScopeGuard appending([&] { keep_in_order(); });
  append();
  appending.dismiss();
  // To throw now would tell the caller that the commands will not run.
  bool is_ordered = false;
  if (has_argument) {
    engine::logging_failure("marking a queue's commands", [&] {
      engine::assume_held(mutex_);
      append_barrier(nullptr, nullptr);
      is_ordered = true;
    });
  }
  if (!is_ordered) events_.health().retry("ordering a queue's commands", [&] { keep_in_order(); });
}

Event List::record() {
  const LockGuard lock(mutex_);
  check_can_append();
  return append_barrier(nullptr, nullptr);
}

Event List::record_last() {
  const LockGuard lock(mutex_);
  if (is_capturing())
    return backlog_->barriers.empty() ? nullptr : backlog_->barriers.back().signal;
  has_unrecorded_work_ = true;  // In case this fails: the owner may have appended work.
  return append_barrier(nullptr, nullptr);
}

void List::wait(Event event, std::shared_ptr<const void> argument) {
  const LockGuard lock(mutex_);
  check_can_append();
  append_barrier(std::move(event), std::move(argument));
}

void List::copy(Address to, Address from, std::size_t size, std::shared_ptr<const void> argument) {
  if (is_pageable(context_, from) || is_pageable(context_, to)) {
    return copy_pageable(to, from, size, std::move(argument));
  }
  enqueue(
      [&] {
        ze().append_copy(handle_, to_pointer(to), to_pointer(from), size, nullptr, 0, nullptr);
      },
      std::move(argument));
}

void List::copy_pageable(Address to, Address from, std::size_t size,
                         std::shared_ptr<const void> argument) {
  const LockGuard lock(mutex_);
  // From Xe2 on, Intel's driver reads the source at once unless the copy has an event to wait for.
  Event turn = record();
  ze_event_handle_t waits = turn.get();
  // To copy on this thread the driver waits for the list, under our lock, which a task that holds
  // the list up may need. It never does so for a region.
  const bool must_not_block = size <= kLargestHostCopy && !last_wait_.expired();
  enqueue(
      [&] {
        if (must_not_block) {
          const auto width = static_cast<std::uint32_t>(size);
          const ze_copy_region_t row{.width = width, .height = 1};
          ze().append_region_copy(handle_, to_pointer(to), &row, width, 0, to_pointer(from), &row,
                                  width, 0, nullptr, 1, &waits);
        } else {
          ze().append_copy(handle_, to_pointer(to), to_pointer(from), size, nullptr, 1, &waits);
        }
      },
      std::make_shared<Arguments>(Arguments{std::move(turn), std::move(argument)}));
}

void List::submit(std::function<void()> task) {
  const LockGuard lock(mutex_);
  check_can_append();
  if (!tasks_) tasks_.emplace(events_);
  const Event ready = append_barrier(nullptr, nullptr);
  const Event done = events_.take();
  append_barrier(done, ready);
  ScopeGuard stalling([&] { events_.signal(done.get()); });
  tasks_->submit({.ready = ready.get(), .run = std::move(task), .done = done.get()});
  stalling.dismiss();
}

void List::synchronize() {
  const Event end = record();
  events_.await(end.get());
  const LockGuard lock(mutex_);
  drop_finished_barriers();
  // Only this call makes Intel's driver reuse the memory that holds the patterns of past fills.
  std::ignore = ze().synchronize_list.is_granted(handle_, 0);
}

}  // namespace streampool::level_zero
