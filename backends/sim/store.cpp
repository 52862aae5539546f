#include "backends/sim/store.hpp"

#include <atomic>
#include <cstdint>

#include "backends/sim/require.hpp"

namespace streampool::sim {

using engine::PageHandle;

Store::~Store() { AddressSpace::instance().forget(owner_); }

engine::MemoryInfo Store::info() {
  const std::lock_guard lock(mutex_);
  return {total_bytes_ - used_bytes_, total_bytes_};
}

std::optional<PageHandle> Store::create(std::size_t size) {
  static constinit std::atomic<std::uint64_t> next_position = engine::kMinPage;
  const std::lock_guard lock(mutex_);
  if (size > total_bytes_ - used_bytes_) return std::nullopt;
  const PageHandle page{next_position.fetch_add(size)};
  page_sizes_.emplace(page, size);
  used_bytes_ += size;
  return page;
}

void Store::destroy(PageHandle page) {
  const std::lock_guard lock(mutex_);
  const auto found = page_sizes_.find(page);
  require(found != page_sizes_.end(), "no such page");
  require(!AddressSpace::instance().is_mapped(page), "a page is destroyed only after its mappings");
  used_bytes_ -= found->second;
  page_sizes_.erase(found);
}

std::size_t Store::size_of(PageHandle page) {
  const std::lock_guard lock(mutex_);
  const auto found = page_sizes_.find(page);
  require(found != page_sizes_.end(), "no such page");
  return found->second;
}

}  // namespace streampool::sim
