#include "backends/sim/backing_store.hpp"

#include <atomic>
#include <cstdint>

namespace streampool::sim {

BackingStore::~BackingStore() { AddressSpace::instance().forget(owner_); }

engine::MemoryInfo BackingStore::info() {
  const LockGuard lock(mutex_);
  return {total_bytes_ - used_bytes_, total_bytes_};
}

PageHandle BackingStore::add(Page page) {
  static constinit std::atomic<std::uint64_t> next_position = engine::kMinPage;
  const PageHandle handle{next_position.fetch_add(page.size)};
  pages_.emplace(handle, page);
  used_bytes_ += page.used_bytes;
  return handle;
}

std::optional<PageHandle> BackingStore::create(std::size_t size) {
  const LockGuard lock(mutex_);
  if (size > total_bytes_ - used_bytes_) return std::nullopt;
  return add({size, size});
}

PageHandle BackingStore::create_imported(std::size_t size) {
  const LockGuard lock(mutex_);
  return add({size, 0});
}

void BackingStore::destroy(PageHandle page) {
  const LockGuard lock(mutex_);
  const auto found = pages_.find(page);
  require(found != pages_.end(), "no such page");
  require(!AddressSpace::instance().is_mapped(page), "a page is destroyed only after its mappings");
  used_bytes_ -= found->second.used_bytes;
  pages_.erase(found);
}

bool BackingStore::has(PageHandle page) {
  const LockGuard lock(mutex_);
  return pages_.contains(page);
}

std::size_t BackingStore::size_of(PageHandle page) {
  const LockGuard lock(mutex_);
  const auto found = pages_.find(page);
  require(found != pages_.end(), "no such page");
  return found->second.size;
}

}  // namespace streampool::sim
