#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "backends/level_zero/context.hpp"
#include "backends/level_zero/list.hpp"
#include "backends/recursive_mutex.hpp"
#include "pool/provider/backend.hpp"

namespace streampool::level_zero {

/// Queues are immediate command lists, and a queue's handle is the ze_command_list_handle_t.
class Queues final : public engine::QueueProvider {
 public:
  Queues(std::shared_ptr<Context> context, const Device& device,
         std::optional<std::uint32_t> engine);
  /// Waits for pending work only in a context that is not ours, which may be gone afterwards.
  ~Queues() override;

  /// Throws unless the queue is live.
  std::shared_ptr<List> list_of(engine::QueueHandle queue);

  engine::QueueHandle create_queue() override;
  void destroy_queue(engine::QueueHandle queue) override { retire(list_of(queue)); }
  void synchronize(engine::QueueHandle queue) override { list_of(queue)->synchronize(); }
  void submit(engine::QueueHandle queue, std::function<void()> task) override;
  void submit_native(engine::QueueHandle queue, const std::function<void()>& enqueue) override;

  void borrow_queue(engine::QueueHandle queue) override;
  /// Appends a last barrier, which the owner must let finish like any other command.
  void return_queue(engine::QueueHandle queue) override { retire(list_of(queue)); }
  bool needs_event_at_free(engine::QueueHandle queue) override;
  void check_queue(engine::QueueHandle queue) override;
  /// Level Zero does not number lists, so a list that is borrowed anew gets a new number.
  std::optional<std::uint64_t> identify(engine::QueueHandle queue) override;

  engine::EventHandle record(engine::QueueHandle queue, engine::EventHandle spare) override;
  engine::EventHandle record_all(engine::EventHandle spare) override;
  void destroy_event(engine::EventHandle event) noexcept override;
  bool is_finished(engine::EventHandle event) override;
  void await(engine::EventHandle event) override;
  void* native_event(engine::EventHandle event) override;
  engine::EventHandle borrow_event(void* native) override;
  void return_event(engine::EventHandle event) noexcept override { destroy_event(event); }
  void wait(engine::QueueHandle queue, engine::EventHandle event) override;
  void pause(std::chrono::nanoseconds duration) override;

 private:
  /// A list that is no longer a queue, but may still be busy.
  struct Retired {
    std::shared_ptr<List> list;
    /// Empty until the list has taken a last barrier.
    std::optional<Event> end;
  };

  void retire(const std::shared_ptr<List>& list);
  void mark_retired() SP_REQUIRES(retiring_);
  void drop_idle_retired();
  void drain();

  std::shared_ptr<Context> context_;
  const Device& device_;
  const std::optional<std::uint32_t> engine_;

  /// Held while lists are retired, and while `record_all` marks them: an owner may destroy a list
  /// once it has been returned.
  RecursiveMutex retiring_;
  std::vector<Retired> retired_ SP_GUARDED_BY(retiring_);
};

}  // namespace streampool::level_zero
