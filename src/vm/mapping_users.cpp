#include "src/vm/mapping_users.hpp"

#include <algorithm>

#include "src/base/errors.hpp"
#include "src/runtime/queue_state.hpp"
#include "src/vm/states.hpp"

namespace streampool::detail {

void MappingUsers::add(const Queue& queue) {
  Access::state(queue)->device()->check_is_own();
  check_backend("the queue", queue.device().backend(), backend_);
  if (std::ranges::find(queues_, queue) == queues_.end()) queues_.push_back(queue);
}

void MappingUsers::await() const {
  for (const Queue& queue : queues_) {
    const QueueState& state = *Access::state(queue);
    engine::QueueProvider& queues = state.device()->queues();
    // The per-thread default stream is another queue in each thread, and any may have used it.
    translate_errors([&] {
      queues.is_per_thread(state.handle()) ? await_whole_device(queues)
                                           : queues.synchronize(state.handle());
    });
  }
}

}  // namespace streampool::detail
