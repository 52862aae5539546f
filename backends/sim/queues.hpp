#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <unordered_map>
#include <vector>

#include "pool/backend.hpp"

namespace streampool::sim {

/// Queues whose work runs, on the caller's thread, only in `step`, `synchronize` and `pause`. As
/// on CUDA, a destroyed queue's handle comes back, and one handle is another queue in each thread.
class Queues final : public engine::QueueProvider {
 public:
  using QueueHandle = engine::QueueHandle;
  using EventHandle = engine::EventHandle;

  static constexpr QueueHandle kPerThread{2};

  QueueHandle create_queue() override;
  void destroy_queue(QueueHandle queue) override;
  /// Throws where a real device would hang.
  void synchronize(QueueHandle queue) override;
  void submit(QueueHandle queue, std::function<void()> task) override;

  bool is_per_thread(QueueHandle queue) override { return queue == kPerThread; }
  void check_queue(QueueHandle queue) override;
  std::optional<std::uint64_t> identify(QueueHandle queue) override;

  EventHandle record(QueueHandle queue, EventHandle spare) override;
  EventHandle record_all(EventHandle spare) override;
  void destroy_event(EventHandle event) noexcept override;
  bool is_finished(EventHandle event) override;
  void wait(QueueHandle queue, EventHandle event) override;
  /// Runs all the work that can run. Only simulated time passes, and only here.
  void pause(std::chrono::nanoseconds duration) override;
  std::chrono::nanoseconds now() override { return now_; }

  /// Runs the next item of one of the queues that can go on, destroyed ones included; `choice`
  /// picks which. False if none can.
  bool step(std::size_t choice);
  /// The queue's later work does not run while `is_open` is false.
  void submit_gate(QueueHandle queue, std::function<bool()> is_open);
  void set_capturing(QueueHandle queue, bool is_capturing);
  /// Events recorded so far.
  std::uint64_t record_count();

 private:
  struct Queue;
  /// Reached once the queue has run so many items.
  struct Point {
    std::shared_ptr<Queue> queue;
    std::uint64_t position = 0;
  };
  using Event = std::vector<Point>;
  struct Item {
    Event awaited;
    std::function<bool()> is_open;
    std::function<void()> task;
  };
  struct Queue {
    std::uint64_t identity = 0;
    std::uint64_t done = 0;
    std::deque<Item> items;
    bool is_capturing = false;
  };

  std::shared_ptr<Queue> make_queue();
  std::shared_ptr<Queue>& find(QueueHandle queue);
  void enqueue(QueueHandle queue, Item item);
  EventHandle store(Event event, EventHandle spare);
  Event& find(EventHandle event);
  void run_to(const Point& point);
  void run_next(Queue& queue);

  static Point end_of(const std::shared_ptr<Queue>& queue);
  static bool is_reached(const Event& event);
  static bool can_go_on(const Queue& queue);

  std::atomic<std::chrono::nanoseconds> now_{};
  std::recursive_mutex mutex_;
  std::vector<std::shared_ptr<Queue>> by_handle_;
  std::unordered_map<std::thread::id, std::shared_ptr<Queue>> by_thread_;
  std::vector<std::shared_ptr<Queue>> busy_;
  std::unordered_map<EventHandle, Event> events_;
  std::uint64_t record_count_ = 0;
  std::uint64_t queue_count_ = 0;
};

}  // namespace streampool::sim
