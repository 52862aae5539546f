#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "pool/heap/block.hpp"
#include "pool/order/queue_user.hpp"

namespace streampool::engine {

/// What programs say of live blocks: further queues, tags and the like. Few blocks have any, so it
/// is kept apart. Its lock may be taken under any other.
class BlockMetadata {
 public:
  void add_user(Block& block, Timeline& queue) {
    const std::lock_guard lock(mutex_);
    std::vector<QueueUser>& users = notes_of(block).users;
    const auto known = std::ranges::find(users, &queue, &QueueUser::timeline);
    if (known != users.end()) return known->renew();
    users.emplace_back(queue);
  }

  void add_work(Block& block, const FenceSet& work) {
    const std::lock_guard lock(mutex_);
    FenceSet& known = notes_of(block).work;
    for (const Fence fence : work) known.add(fence);
  }

  /// It expires with `forget`.
  std::weak_ptr<const void> lifetime_of(Block& block) {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<const void>& lifetime = notes_of(block).lifetime;
    if (lifetime == nullptr) lifetime = std::make_shared<char>();
    return lifetime;
  }

  void set_tag(Block& block, std::string_view tag) {
    const std::lock_guard lock(mutex_);
    notes_of(block).tag = tag;
  }

  /// Visits each timeline but `except` that stands for a user, some perhaps twice. Only the thread
  /// that frees the block may ask.
  template <typename Visit>
  void for_each_user(const Block& block, const Timeline& except, Visit visit) {
    if (!block.has_metadata) return;
    std::unique_lock lock(mutex_);
    const std::span<const QueueUser> users = notes_.at(&block).users;
    lock.unlock();
    for (const QueueUser& user : users) {
      user.for_each([&](Timeline& timeline) {
        if (&timeline != &except) visit(timeline);
      });
    }
  }

  /// Only the thread that frees a block may ask. The answer holds until `forget`.
  std::span<const Fence> work_on(const Block& block) {
    if (!block.has_metadata) return {};
    const std::lock_guard lock(mutex_);
    const FenceSet& work = notes_.at(&block).work;
    return {work.begin(), work.end()};
  }

  void forget(Block& block) {
    if (!block.has_metadata) return;
    const std::lock_guard lock(mutex_);
    notes_.erase(&block);
    block.has_metadata = false;
  }

  template <typename Visit>
  void for_each_tag(Visit visit) {
    const std::lock_guard lock(mutex_);
    for (const auto& [block, notes] : notes_) {
      if (!notes.tag.empty()) visit(*block, notes.tag);
    }
  }

 private:
  struct Notes {
    std::vector<QueueUser> users;
    FenceSet work;
    std::string tag;
    std::shared_ptr<const void> lifetime;
  };

  Notes& notes_of(Block& block) {
    Notes& notes = notes_[&block];
    block.has_metadata = true;
    return notes;
  }

  std::mutex mutex_;
  std::unordered_map<const Block*, Notes> notes_;
};

}  // namespace streampool::engine
