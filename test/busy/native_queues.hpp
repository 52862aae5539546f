#pragma once

#include <bit>
#include <chrono>
#include <functional>
#include <memory>
#include <utility>

#include "src/base/access.hpp"
#include "src/runtime/device_state.hpp"
#include "streampool/device.hpp"

namespace streampool::test {

/// What a program does with the driver's own calls, unseen by any pool.
class NativeQueues {
 public:
  using Event = std::shared_ptr<const engine::EventHandle>;

  explicit NativeQueues(const Device& device) : queues_(detail::Access::state(device)->queues()) {}

  [[nodiscard]] void* create() const { return std::bit_cast<void*>(queues_.create_queue()); }
  void destroy(void* queue) const { queues_.destroy_queue(to_handle(queue)); }
  void synchronize(void* queue) const { queues_.synchronize(to_handle(queue)); }
  void submit(void* queue, std::function<void()> task) const {
    queues_.submit(to_handle(queue), std::move(task));
  }

  [[nodiscard]] Event record(void* queue) const {
    return own(queues_.record(to_handle(queue), engine::EventHandle::kNone));
  }
  [[nodiscard]] Event record_all() const {
    return own(queues_.record_all(engine::EventHandle::kNone));
  }
  [[nodiscard]] bool is_finished(const Event& event) const { return queues_.is_finished(*event); }
  void wait(void* queue, const Event& event) const { queues_.wait(to_handle(queue), *event); }
  void block_until(const Event& event) const {
    while (!is_finished(event)) queues_.pause(std::chrono::microseconds(200));
  }

 private:
  static engine::QueueHandle to_handle(void* queue) {
    return std::bit_cast<engine::QueueHandle>(queue);
  }

  [[nodiscard]] Event own(engine::EventHandle event) const {
    return {new engine::EventHandle(event), [&queues = queues_](const engine::EventHandle* owned) {
              queues.destroy_event(*owned);
              delete owned;
            }};
  }

  engine::QueueProvider& queues_;
};

}  // namespace streampool::test
