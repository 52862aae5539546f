#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "pool/base/call_site.hpp"
#include "pool/base/mutex.hpp"
#include "pool/heap/block.hpp"
#include "pool/order/queue_user.hpp"

namespace streampool::engine {

/// What programs say of live blocks: further queues, tags and the like. As a rule few blocks have
/// any, so it is kept apart. Its lock may be taken under any other.
class BlockMetadata {
 public:
  void add_user(Block& block, Timeline& queue);
  /// The block's memory is also to await `work`.
  void add_work(Block& block, const FenceSet& work);
  /// It expires with `forget`.
  std::weak_ptr<const void> lifetime_of(Block& block);
  void set_tag(Block& block, std::string_view tag);
  void set_call_site(Block& block, CallSiteId site);
  CallSiteId call_site_of(const Block& block);
  /// Visits each block that has a tag or a call site.
  void for_each_named(
      const std::function<void(const Block&, const std::string& tag, CallSiteId)>& visit);

  // The rest are for the thread that frees the block, on `queue`.

  /// Visits each other timeline that stands for a user, some perhaps twice.
  template <typename Visit>
  void for_each_user(const Block& block, const Timeline& queue, Visit visit) {
    for (const QueueUser& user : read(block).users) {
      user.for_each([&](Timeline& timeline) {
        if (&timeline != &queue) visit(timeline);
      });
    }
  }
  /// Whether the queue's later work comes after all declared work on the block.
  bool is_last_user(const Block& block, Timeline& queue);
  /// A framework's block may also be in use by any queue that was never declared.
  bool follows_all_work(const Block& block, Timeline& queue) {
    return !queue.is_framework() && !queue.is_unordered() && is_last_user(block, queue);
  }
  /// Records the events that it takes to cover all work on the block.
  FenceSet fence_all_work(const Block& block, Timeline& queue);
  void forget(Block& block) noexcept;

 private:
  struct Entry {
    std::vector<QueueUser> users;
    FenceSet work;
    std::string tag;
    CallSiteId call_site = kNoCallSite;
    std::shared_ptr<const void> lifetime;
  };

  /// The answer holds until `forget`.
  const Entry& read(const Block& block);
  Entry& entry_of(Block& block) SP_REQUIRES(mutex_);

  const Entry none_{};
  Mutex mutex_;
  std::unordered_map<const Block*, Entry> entries_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::engine
