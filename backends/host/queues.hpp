#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "backends/worker_thread.hpp"
#include "pool/base/mutex.hpp"
#include "pool/provider/backend.hpp"

namespace streampool::host {

/// A queue handle is the address of a WorkerThread, and an event is a list of positions in workers.
class Queues final : public engine::QueueProvider {
 public:
  /// Destroys the queues that are left. Their pending work still runs.
  ~Queues() override;

  engine::QueueHandle create_queue() override;
  void destroy_queue(engine::QueueHandle queue) override;
  void synchronize(engine::QueueHandle queue) override;
  void submit(engine::QueueHandle queue, std::function<void()> task) override;

  void check_queue(engine::QueueHandle queue) override;
  std::optional<std::uint64_t> identify(engine::QueueHandle queue) override;

  engine::EventHandle record(engine::QueueHandle queue, engine::EventHandle spare) override;
  engine::EventHandle record_all(engine::EventHandle spare) override;
  void destroy_event(engine::EventHandle event) noexcept override;
  bool is_finished(engine::EventHandle event) override;
  void await(engine::EventHandle event) override;
  void* native_event(engine::EventHandle event) override;
  engine::EventHandle borrow_event(void* native) override;
  void wait(engine::QueueHandle queue, engine::EventHandle event) override;
  void pause(std::chrono::nanoseconds duration) override;

 private:
  engine::Mutex mutex_;
  std::unordered_map<engine::QueueHandle, std::shared_ptr<WorkerThread>> live_
      SP_GUARDED_BY(mutex_);
  /// Destroyed queues. Each is kept alive by its thread for as long as it has work.
  std::vector<std::weak_ptr<WorkerThread>> draining_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::host
