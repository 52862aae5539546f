#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "backends/host/types.hpp"
#include "backends/worker_thread.hpp"

namespace streampool::host {

/// A queue handle is the address of a WorkerThread, and an event is a list of positions in workers.
class Queues final : public engine::QueueProvider {
 public:
  /// Destroys the queues that are left. Their pending work still runs.
  ~Queues() override;

  QueueHandle create_queue() override;
  void destroy_queue(QueueHandle queue) override;
  void synchronize(QueueHandle queue) override;
  void submit(QueueHandle queue, std::function<void()> task) override;

  void check_queue(QueueHandle queue) override;
  std::optional<std::uint64_t> identify(QueueHandle queue) override;

  EventHandle record(QueueHandle queue, EventHandle spare) override;
  EventHandle record_all(EventHandle spare) override;
  void destroy_event(EventHandle event) noexcept override;
  bool is_finished(EventHandle event) override;
  void await(EventHandle event) override;
  void* native_event(EventHandle event) override;
  EventHandle borrow_event(void* native) override;
  void wait(QueueHandle queue, EventHandle event) override;

 private:
  Mutex mutex_;
  std::unordered_map<QueueHandle, std::shared_ptr<WorkerThread>> live_ SP_GUARDED_BY(mutex_);
  /// Destroyed queues. Each is kept alive by its thread for as long as it has work.
  std::vector<std::weak_ptr<WorkerThread>> draining_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::host
