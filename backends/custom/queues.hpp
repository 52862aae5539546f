#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "backends/custom/callbacks.hpp"
#include "backends/custom/types.hpp"

namespace streampool::custom {

/// A queue handle is the program's own. An event is a list of the program's events, since one may
/// stand for the whole device.
class Queues final : public engine::QueueProvider {
 public:
  explicit Queues(const Callbacks& callbacks) : callbacks_(callbacks) {}

  QueueHandle create_queue() override;
  void destroy_queue(QueueHandle queue) override;
  void synchronize(QueueHandle queue) override;
  void submit(QueueHandle queue, std::function<void()> task) override;

  void borrow_queue(QueueHandle queue) override;
  void return_queue(QueueHandle queue) override;
  bool is_unordered(QueueHandle queue) override;
  /// Only the program knows its queues.
  void check_queue(QueueHandle /*queue*/) override {}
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
  /// One of the program's events. An empty one stands for work whose event could not be recorded.
  using NativeEvent = std::shared_ptr<void>;
  using Parts = std::vector<NativeEvent>;

  struct Use {
    std::uint64_t id = 0;
    std::size_t count = 0;
  };

  static Parts& parts_of(EventHandle event);
  static EventHandle to_event(Parts parts, EventHandle spare);
  NativeEvent record_native(QueueHandle queue);
  bool has_finished(const NativeEvent& part);
  [[nodiscard]] void* to_await(const NativeEvent& part) const;

  const Callbacks& callbacks_;
  Mutex mutex_;
  std::unordered_map<QueueHandle, Use> live_ SP_GUARDED_BY(mutex_);
  /// The last events of queues that have been destroyed or returned.
  Parts draining_ SP_GUARDED_BY(mutex_);
  /// One of those could not be recorded, so no event can cover the whole device.
  bool has_lost_work_ SP_GUARDED_BY(mutex_) = false;
};

}  // namespace streampool::custom
