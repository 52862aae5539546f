#include "src/virtual_memory_users.hpp"

#include <algorithm>
#include <chrono>

#include "pool/undo.hpp"
#include "src/errors.hpp"
#include "src/virtual_memory_state.hpp"

namespace streampool::detail {
namespace {

void await_whole_device(engine::QueueProvider& queues) {
  constexpr std::chrono::microseconds kPause(50);
  const engine::EventHandle event = queues.record_all(engine::EventHandle::kNone);
  const engine::Undo recording([&] { queues.destroy_event(event); });
  while (!queues.is_finished(event)) queues.pause(kPause);
}

}  // namespace

void MappingUsers::add(const Queue& queue) {
  check_backend("the queue", queue.device().backend(), backend_);
  if (std::ranges::find(queues_, queue) == queues_.end()) queues_.push_back(queue);
}

void MappingUsers::await() const {
  for (const Queue& queue : queues_) {
    const QueueState& state = *Access::state(queue);
    engine::QueueProvider& queues = state.device()->queues();
    // The per-thread default stream is another queue in each thread, and any may have used it.
    publicly([&] {
      queues.is_per_thread(state.handle()) ? await_whole_device(queues)
                                           : queues.synchronize(state.handle());
    });
  }
}

}  // namespace streampool::detail
