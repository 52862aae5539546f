#include "src/sharing/closing.hpp"

#include <list>
#include <optional>
#include <utility>

#include "pool/base/mutex.hpp"
#include "pool/base/scope_guard.hpp"
#include "src/base/access.hpp"
#include "src/base/errors.hpp"
#include "src/runtime/queue_state.hpp"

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

/// The uses that could not be waited for.
class DeferredUses {
 public:
  void retry_with(std::list<Use>& uses) {
    const engine::LockGuard lock(mutex_);
    uses.splice(uses.end(), to_retry_);
  }
  void keep_first(std::list<Use>& uses, bool may_retry) {
    const engine::LockGuard lock(mutex_);
    std::list<Use>& kept = may_retry ? to_retry_ : failed_;
    kept.splice(kept.end(), uses, uses.begin());
  }

 private:
  engine::Mutex mutex_;
  std::list<Use> to_retry_ SP_GUARDED_BY(mutex_);
  /// Work may still be using their memory: a leak is the lesser harm.
  std::list<Use> failed_ SP_GUARDED_BY(mutex_);
};

}  // namespace

void close_after(const std::vector<Queue>& users, const std::shared_ptr<View>& view) {
  std::list<Use> uses;
  for (const Queue& queue : users) uses.emplace_back(detail::Access::state(queue), view);
  auto& deferred = engine::one_per_process<DeferredUses>();
  deferred.retry_with(uses);
  while (!uses.empty()) {
    std::optional<bool> is_done;  // Empty after a failure.
    detail::logging_failure("closing an import", [&] { is_done = uses.front().await(); });
    is_done == true ? uses.pop_front() : deferred.keep_first(uses, is_done.has_value());
  }
}

}  // namespace streampool::sharing
