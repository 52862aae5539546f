#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "backends/level_zero/context.hpp"
#include "backends/level_zero/list.hpp"
#include "backends/level_zero/types.hpp"
#include "backends/recursive_mutex.hpp"

namespace streampool::level_zero {

/// Queues are immediate command lists, and a queue's handle is the ze_command_list_handle_t.
class Queues final : public engine::QueueProvider {
 public:
  Queues(std::shared_ptr<Context> context, const Device& device,
         std::optional<std::uint32_t> engine)
      : context_(std::move(context)), device_(device), engine_(engine) {}
  /// Waits for pending work only in a context that is not ours, which may be gone afterwards.
  ~Queues() override;

  /// Throws unless the queue is live.
  std::shared_ptr<List> list_of(QueueHandle queue);

  QueueHandle create_queue() override;
  void destroy_queue(QueueHandle queue) override { retire(list_of(queue)); }
  void synchronize(QueueHandle queue) override { list_of(queue)->synchronize(); }
  void submit(QueueHandle queue, std::function<void()> task) override;
  void submit_native(QueueHandle queue, const std::function<void()>& enqueue) override;

  void borrow_queue(QueueHandle queue) override;
  /// Appends a last barrier, which the owner must let finish like any other command.
  void return_queue(QueueHandle queue) override { retire(list_of(queue)); }
  bool needs_event_at_free(QueueHandle queue) override;
  void check_queue(QueueHandle queue) override;
  /// Level Zero does not number lists, so a list that is borrowed anew gets a new number.
  std::optional<std::uint64_t> identify(QueueHandle queue) override;

  EventHandle record(QueueHandle queue, EventHandle spare) override;
  EventHandle record_all(EventHandle spare) override;
  void destroy_event(EventHandle event) noexcept override;
  bool is_finished(EventHandle event) override;
  void await(EventHandle event) override;
  void* native_event(EventHandle event) override;
  EventHandle borrow_event(void* native) override;
  void return_event(EventHandle event) noexcept override { destroy_event(event); }
  void wait(QueueHandle queue, EventHandle event) override;

 private:
  /// A list that is no longer a queue, but may still be busy.
  struct Retired {
    std::shared_ptr<List> list;
    /// Empty until the list has taken a last barrier.
    std::optional<Event> end;
  };

  void retire(const std::shared_ptr<List>& list);
  void record_retired() SP_REQUIRES(retiring_);
  void drop_idle_retired();
  void drain();

  std::shared_ptr<Context> context_;
  const Device& device_;
  const std::optional<std::uint32_t> engine_;

  /// Held while lists are retired, and while `record_all` records on them: an owner may destroy a
  /// list once it has been returned.
  RecursiveMutex retiring_;
  std::vector<Retired> retired_ SP_GUARDED_BY(retiring_);
};

}  // namespace streampool::level_zero
