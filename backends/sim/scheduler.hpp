#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <thread>
#include <unordered_map>
#include <utility>
#include <vector>

#include "backends/recursive_mutex.hpp"
#include "backends/sim/device_id.hpp"
#include "backends/sim/types.hpp"

namespace streampool::sim {

/// The queues, events and clock of one family. Each device uses it through its Queues.
class Scheduler {
 public:
  static constexpr QueueHandle kPerThread{2};

  /// A handle, and the device whose queue it must be.
  struct QueueName {
    DeviceId device;
    QueueHandle handle{};
  };
  struct Work {
    std::function<bool()> is_open;
    std::function<void()> task;
    std::vector<Extent> uses;
  };

  QueueHandle create_queue(DeviceId device);
  void destroy_queue(QueueName queue);
  std::uint64_t identify(QueueName queue);
  void submit(QueueName queue, Work work);
  void wait(QueueName queue, EventHandle event);
  /// Whether work that has yet to run uses any of the addresses.
  bool has_pending_use(Extent addresses);

  EventHandle record(QueueName queue, EventHandle spare);
  EventHandle record_all(DeviceId device, EventHandle spare);
  void destroy_event(EventHandle event) noexcept;
  bool is_finished(EventHandle event);

  void synchronize(QueueName queue);
  void synchronize_all(DeviceId device);
  void await(EventHandle event);
  bool step(std::size_t choice);
  void pause(std::chrono::nanoseconds duration);
  /// Time passes, and no work runs.
  void advance_clock(std::chrono::nanoseconds duration);
  [[nodiscard]] std::chrono::nanoseconds now() const { return now_; }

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
    Work work;
  };
  struct Queue {
    DeviceId device;
    std::uint64_t identity = 0;
    std::uint64_t done = 0;
    std::deque<Item> items;
    bool is_running = false;
  };

  std::shared_ptr<Queue>& find(QueueName queue) SP_REQUIRES(mutex_);
  void enqueue(QueueName queue, Item item);
  Event end_of_all(DeviceId device) SP_REQUIRES(mutex_);
  EventHandle store(Event event, EventHandle spare) SP_REQUIRES(mutex_);
  Event& find(EventHandle event) SP_REQUIRES(mutex_);
  void run_to(const Point& point) SP_REQUIRES(mutex_);
  void run_next(Queue& queue) SP_REQUIRES(mutex_);

  static std::shared_ptr<Queue> make_queue(DeviceId device);
  static Point end_of(const std::shared_ptr<Queue>& queue);
  static bool is_reached(const Event& event);
  static bool is_runnable(const Queue& queue);

  std::atomic<std::chrono::nanoseconds> now_{};
  /// Tasks run under it, and may call back.
  RecursiveMutex mutex_;
  std::vector<std::shared_ptr<Queue>> by_handle_ SP_GUARDED_BY(mutex_);
  std::map<std::pair<DeviceId, std::thread::id>, std::shared_ptr<Queue>> by_thread_
      SP_GUARDED_BY(mutex_);
  std::vector<std::shared_ptr<Queue>> busy_ SP_GUARDED_BY(mutex_);
  std::unordered_map<EventHandle, Event> events_ SP_GUARDED_BY(mutex_);
  std::uint64_t event_count_ SP_GUARDED_BY(mutex_) = 0;
};

}  // namespace streampool::sim
