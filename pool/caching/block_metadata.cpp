#include "pool/caching/block_metadata.hpp"

#include <algorithm>

namespace streampool::engine {

BlockMetadata::Entry& BlockMetadata::entry_of(Block& block) {
  Entry& entry = entries_[&block];
  // Warm frees read it with no lock.
  if (!block.has_metadata) block.has_metadata = true;
  return entry;
}

const BlockMetadata::Entry& BlockMetadata::read(const Block& block) {
  if (!block.has_metadata) return none_;
  const LockGuard lock(mutex_);
  // A block that was split off has the mark, but no entry of its own yet.
  const auto found = entries_.find(&block);
  return found != entries_.end() ? found->second : none_;
}

void BlockMetadata::add_user(Block& block, Timeline& queue) {
  const LockGuard lock(mutex_);
  std::vector<QueueUser>& users = entry_of(block).users;
  const auto known = std::ranges::find(users, &queue, &QueueUser::timeline);
  if (known != users.end()) return known->renew();
  users.emplace_back(queue);
}

void BlockMetadata::add_work(Block& block, const FenceSet& work) {
  const LockGuard lock(mutex_);
  entry_of(block).work.add(work);
}

std::weak_ptr<const void> BlockMetadata::lifetime_of(Block& block) {
  const LockGuard lock(mutex_);
  std::shared_ptr<const void>& lifetime = entry_of(block).lifetime;
  if (lifetime == nullptr) lifetime = std::make_shared<char>();
  return lifetime;
}

void BlockMetadata::set_tag(Block& block, std::string_view tag) {
  const LockGuard lock(mutex_);
  entry_of(block).tag = tag;
}

void BlockMetadata::set_call_site(Block& block, CallSiteId site) {
  const LockGuard lock(mutex_);
  entry_of(block).call_site = site;
}

CallSiteId BlockMetadata::call_site_of(const Block& block) {
  if (!block.has_metadata) return kNoCallSite;
  const LockGuard lock(mutex_);
  const auto found = entries_.find(&block);
  return found != entries_.end() ? found->second.call_site : kNoCallSite;
}

void BlockMetadata::for_each_named(
    const std::function<void(const Block&, const std::string&, CallSiteId)>& visit) {
  const LockGuard lock(mutex_);
  for (const auto& [block, entry] : entries_) {
    if (!entry.tag.empty() || entry.call_site != kNoCallSite) {
      visit(*block, entry.tag, entry.call_site);
    }
  }
}

bool BlockMetadata::is_last_user(const Block& block, Timeline& queue) {
  bool has_other_users = false;
  for_each_user(block, queue, [&](const Timeline& /*user*/) { has_other_users = true; });
  return !has_other_users && (block.fence.precedes(queue) || queue.follows(block.fence)) &&
         read(block).work.empty();
}

FenceSet BlockMetadata::fence_all_work(const Block& block, Timeline& queue) {
  FenceSet fences;
  if (!queue.follows(block.fence)) fences.add(block.fence);
  for_each_user(block, queue, [&](Timeline& user) { fences.add(user.close_from_outside()); });
  fences.add(read(block).work);
  fences.add(queue.close());
  return fences;
}

void BlockMetadata::forget(Block& block) noexcept {
  if (!block.has_metadata) return;
  const LockGuard lock(mutex_);
  entries_.erase(&block);
  block.has_metadata = false;
}

}  // namespace streampool::engine
