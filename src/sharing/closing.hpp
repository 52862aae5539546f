// Keeps an import mapped for the queues that use it, without disturbing a graph capture.
#pragma once

#include <memory>
#include <vector>

#include "src/sharing/view.hpp"
#include "streampool/queue.hpp"

namespace streampool::sharing {

/// Blocks until the work that `users` hold now is done, and then lets go of the view. No call may
/// wait for a queue that is capturing: the view is then kept, and each later call tries again.
void close_after(const std::vector<Queue>& users, const std::shared_ptr<View>& view);

}  // namespace streampool::sharing
