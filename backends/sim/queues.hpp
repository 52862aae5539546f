#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "backends/sim/captures.hpp"
#include "backends/sim/device_id.hpp"
#include "backends/sim/hardware.hpp"
#include "backends/sim/scheduler.hpp"
#include "backends/sim/types.hpp"

namespace streampool::sim {

/// One device's queues, whose work runs, on the caller's thread, only in `step`, `synchronize`,
/// `await` and `pause`. As on CUDA, a destroyed queue's handle comes back, and one handle is
/// another queue in each thread.
class Queues final : public engine::QueueProvider {
 public:
  static constexpr QueueHandle kPerThread = Scheduler::kPerThread;

  Queues(Scheduler& scheduler, DeviceId device, const Hardware& hardware)
      : scheduler_(scheduler),
        device_(device),
        blocks_to_record_all_(hardware.blocks_to_record_all) {}

  QueueHandle create_queue() override { return scheduler_.create_queue(device_); }
  void destroy_queue(QueueHandle queue) override { scheduler_.destroy_queue({device_, queue}); }
  /// Runs only the work that it needs, on any device. Throws where a real device would hang.
  void synchronize(QueueHandle queue) override;
  void submit(QueueHandle queue, std::function<void()> task) override;
  void submit_native(QueueHandle queue, const std::function<void()>& enqueue) override;

  bool is_per_thread(QueueHandle queue) override { return queue == kPerThread; }
  void check_queue(QueueHandle queue) override { identify(queue); }
  std::optional<std::uint64_t> identify(QueueHandle queue) override;

  EventHandle record(QueueHandle queue, EventHandle spare) override;
  /// Covers the sub-devices too.
  EventHandle record_all(EventHandle spare) override;
  bool blocks_to_record_all() override { return blocks_to_record_all_; }
  void destroy_event(EventHandle event) noexcept override;
  bool is_finished(EventHandle event) override;
  /// As `synchronize`.
  void await(EventHandle event) override;
  void* native_event(EventHandle event) override;
  EventHandle borrow_event(void* native) override;
  void wait(QueueHandle queue, EventHandle event) override;
  /// Runs all the family's work that can run. Only simulated time passes, and only here.
  void pause(std::chrono::nanoseconds duration) override { scheduler_.pause(duration); }
  std::chrono::nanoseconds now() override { return scheduler_.now(); }

  /// Runs the next item of one of the family's queues that can run, destroyed ones included;
  /// `choice` picks which. False if none can.
  bool step(std::size_t choice) { return scheduler_.step(choice); }
  /// The queue's later work does not run while `is_open` is false.
  void submit_gate(QueueHandle queue, std::function<bool()> is_open);
  /// A task that counts as a use of some addresses until it has run.
  void submit_command(QueueHandle queue, std::vector<Extent> uses, std::function<void()> task);
  Captures& captures() { return captures_; }
  /// Events that this device has recorded so far.
  std::uint64_t record_count() { return record_count_; }

 private:
  Scheduler& scheduler_;
  const DeviceId device_;
  const bool blocks_to_record_all_;
  Captures captures_;
  std::atomic<std::uint64_t> record_count_ = 0;
};

}  // namespace streampool::sim
