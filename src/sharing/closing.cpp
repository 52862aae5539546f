#include "src/sharing/closing.hpp"

#include <list>
#include <mutex>
#include <utility>

#include "pool/base/scope_guard.hpp"
#include "src/access.hpp"
#include "src/errors.hpp"
#include "src/queue_state.hpp"

namespace streampool::sharing {
namespace {

using detail::QueueState;

/// A queue's work on an import that has been dropped.
class Use {
 public:
  Use(const std::shared_ptr<QueueState>& queue, std::shared_ptr<View> view)
      : device_(queue->device()),
        queue_(queue),
        is_per_thread_(device_->queues().is_per_thread(queue->handle())),
        view_(std::move(view)) {
    if (queue->timeline() != nullptr) fence_ = queue->timeline()->cover_from_outside();
  }

  /// Waits for the work if it can. False if that has to be tried again.
  bool await() {
    // The per-thread default stream is another queue in each thread. The legacy one follows them
    // all, and unlike an event for the whole device it leaves other streams' captures alone.
    if (is_per_thread_) return await(device_->queues().canonical({}));
    if (const std::shared_ptr<QueueState> queue = queue_.lock()) return await(queue->handle());
    // Its stream may be gone. It has left a last event, unless it was wrapped during a capture.
    if (fence_.timeline == nullptr) {
      detail::reject_argument("a queue that used it was dropped, and cannot be waited for");
    }
    fence_.timeline->poll();
    return fence_.is_finished();
  }

 private:
  bool await(engine::QueueHandle queue) {
    engine::QueueProvider& queues = device_->queues();
    if (!queues.identify(queue)) return false;
    const engine::EventHandle event = queues.record(queue, engine::EventHandle::kNone);
    const engine::ScopeGuard recording([&] { queues.destroy_event(event); });
    queues.await(event);
    return true;
  }

  std::shared_ptr<detail::DeviceState> device_;
  /// Weak, since the program may destroy a wrapped stream once it has dropped its own handles.
  std::weak_ptr<QueueState> queue_;
  bool is_per_thread_;
  engine::Fence fence_;
  std::shared_ptr<View> view_;
};

struct Leftovers {
  std::mutex mutex;
  std::list<Use> to_try_again;
  /// Work may still be using their memory: a leak is the lesser harm.
  std::list<Use> failed;
};

}  // namespace

void close_after(const std::vector<Queue>& users, const std::shared_ptr<View>& view) {
  std::list<Use> uses;
  for (const Queue& queue : users) uses.emplace_back(detail::Access::state(queue), view);
  auto& left = engine::one_per_process<Leftovers>();
  std::unique_lock lock(left.mutex);
  uses.splice(uses.end(), left.to_try_again);
  lock.unlock();
  while (!uses.empty()) {
    std::list<Use>* keeper = &left.failed;
    detail::logging_failure("closing an import",
                            [&] { keeper = uses.front().await() ? nullptr : &left.to_try_again; });
    if (keeper == nullptr) {
      uses.pop_front();
      continue;
    }
    const std::lock_guard relock(left.mutex);
    keeper->splice(keeper->end(), uses, uses.begin());
  }
}

}  // namespace streampool::sharing
