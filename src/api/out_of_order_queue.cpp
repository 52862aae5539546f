#include "streampool/out_of_order_queue.hpp"

#include <algorithm>
#include <list>
#include <optional>

#include "pool/base/mutex.hpp"
#include "pool/base/scope_guard.hpp"
#include "src/base/access.hpp"
#include "src/base/errors.hpp"
#include "src/runtime/queue_state.hpp"
#include "streampool/memory.hpp"

namespace streampool {
namespace detail {

/// In-order queues that together act as an out-of-order one. Each command goes where it has to wait
/// for nothing but its own events, so pools need know only in-order queues and their waits.
class Lanes {
 public:
  explicit Lanes(const Device& device) : device_(device) { Access::state(device)->check_is_own(); }

  [[nodiscard]] const Device& device() const { return device_; }

  Event run(const std::vector<Event>& after, const std::function<void(const Queue&)>& enqueue) {
    Access::state(device_)->check_is_own();
    for (const Event& event : after) {
      translate_errors([&] { check_can_wait(*Access::state(device_), *Access::state(event)); });
      if (Access::state(event)->is_captured()) {
        reject_unsupported("an out-of-order queue cannot join a graph capture");
      }
    }
    const auto lane = take(after);
    std::optional<Event> end;
    const engine::ScopeGuard taking([&] { give_back(lane, end); });
    // After a failure too, the lane's last event has to cover what it was given.
    engine::ScopeGuard enqueuing([&] { end = lane->queue.record(); });
    for (const Event& event : after) {
      if (event != lane->last) lane->queue.wait(event);
    }
    enqueue(lane->queue);
    enqueuing.dismiss();
    end = lane->queue.record();
    return *end;
  }

  std::vector<Queue> queues() {
    Access::state(device_)->check_is_own();
    std::vector<Queue> queues;
    const engine::LockGuard lock(mutex_);
    for (const Lane& lane : lanes_) queues.push_back(lane.queue);
    return queues;
  }

 private:
  static constexpr std::size_t kMaxLanes = 32;

  struct Lane {
    Queue queue;
    std::optional<Event> last;
    bool is_taken = false;
  };
  using Place = std::list<Lane>::iterator;

  Place take(const std::vector<Event>& after) {
    const engine::LockGuard lock(mutex_);
    const auto first_where = [&](auto suits) {
      assume_held(mutex_);
      return std::ranges::find_if(lanes_,
                                  [&](const Lane& lane) { return !lane.is_taken && suits(lane); });
    };
    auto lane = first_where([&](const Lane& one) {
      return one.last && std::ranges::find(after, *one.last) != after.end();
    });
    if (lane == lanes_.end()) {
      lane = first_where([](const Lane& one) { return !one.last || one.last->is_finished(); });
    }
    if (lane == lanes_.end() && lanes_.size() >= kMaxLanes) {
      lane = first_where([](const Lane& /*any*/) { return true; });
    }
    if (lane == lanes_.end()) lane = lanes_.insert(lane, {Queue(device_)});
    lane->is_taken = true;
    return lane;
  }

  void give_back(Place lane, const std::optional<Event>& last) {
    const engine::LockGuard lock(mutex_);
    lane->last = last;
    lane->is_taken = false;
    lanes_.splice(lanes_.end(), lanes_, lane);
  }

  const Device device_;
  engine::Mutex mutex_;
  /// Least recently used first.
  std::list<Lane> lanes_ SP_GUARDED_BY(mutex_);
};

}  // namespace detail

OutOfOrderQueue::OutOfOrderQueue(const Device& device)
    : lanes_(detail::make_state<detail::Lanes>(device)) {}

Device OutOfOrderQueue::device() const { return lanes_->device(); }

OutOfOrderQueue::Allocation OutOfOrderQueue::allocate(const Pool& pool, std::size_t size,
                                                      const std::vector<Event>& after,
                                                      std::size_t alignment) const {
  void* block = nullptr;
  // In case recording the event fails. A synchronous free waits for the lane that allocated.
  engine::ScopeGuard allocating([&] { pool.deallocate_sync(block); });
  const Event ready =
      lanes_->run(after, [&](const Queue& lane) { block = pool.allocate(size, lane, alignment); });
  allocating.dismiss();
  return {block, ready};
}

Event OutOfOrderQueue::deallocate(void* block, const std::vector<Event>& after) const {
  return lanes_->run(after, [&](const Queue& lane) { streampool::deallocate(block, lane); });
}

Event OutOfOrderQueue::enqueue(const std::vector<Event>& after,
                               const std::function<void(const Queue&)>& commands) const {
  if (!commands) detail::reject_argument("the function is empty");
  return lanes_->run(after, commands);
}

void OutOfOrderQueue::synchronize() const {
  for (const Queue& lane : lanes_->queues()) lane.synchronize();
}

}  // namespace streampool
