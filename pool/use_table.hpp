#pragma once

#include <algorithm>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "pool/block.hpp"
#include "pool/timeline_table.hpp"

namespace streampool::engine {

/// The further queues that live blocks are used on. Few blocks have any, so it is kept apart.
class UseTable {
 public:
  void add(Block& block, Timeline& queue) {
    const std::lock_guard lock(mutex_);
    std::vector<TimelineTable::Pin>& users = users_[&block];
    block.has_other_users = true;
    if (std::ranges::find(users, &queue, &TimelineTable::Pin::get) == users.end()) {
      users.push_back(TimelineTable::pin(queue));
    }
  }

  /// Only the thread that frees a block may ask. The answer holds until `forget`.
  const std::vector<TimelineTable::Pin>& users_of(const Block& block) {
    const std::lock_guard lock(mutex_);
    return users_.at(&block);
  }

  void forget(Block& block) {
    const std::lock_guard lock(mutex_);
    users_.erase(&block);
    block.has_other_users = false;
  }

 private:
  std::mutex mutex_;
  std::unordered_map<const Block*, std::vector<TimelineTable::Pin>> users_;
};

}  // namespace streampool::engine
