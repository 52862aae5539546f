#pragma once

#include <cstddef>
#include <map>
#include <optional>

#include "backends/sim/address_space.hpp"
#include "backends/sim/types.hpp"

namespace streampool::sim {

/// Accounts for physical memory. A page's handle is its physical address, unique in the process.
class BackingStore {
 public:
  BackingStore(Owner owner, std::size_t total_bytes) : owner_(owner), total_bytes_(total_bytes) {}
  BackingStore(const BackingStore&) = delete;
  BackingStore& operator=(const BackingStore&) = delete;
  ~BackingStore();

  [[nodiscard]] Owner owner() const { return owner_; }
  engine::MemoryInfo info();

  /// Empty when memory has run out.
  std::optional<PageHandle> create(std::size_t size);
  /// A page whose memory counts against its exporter.
  PageHandle create_imported(std::size_t size);
  void destroy(PageHandle page);
  bool has(PageHandle page);
  std::size_t size_of(PageHandle page);

 private:
  struct Page {
    std::size_t size = 0;
    std::size_t used_bytes = 0;
  };

  PageHandle add(Page page) SP_REQUIRES(mutex_);

  const Owner owner_;
  const std::size_t total_bytes_;

  Mutex mutex_;
  std::size_t used_bytes_ SP_GUARDED_BY(mutex_) = 0;
  std::map<PageHandle, Page> pages_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::sim
