#pragma once

#include <cstddef>
#include <map>
#include <optional>

#include "backends/sim/address_space.hpp"
#include "backends/sim/types.hpp"

namespace streampool::sim {

/// The books of some physical memory. A page's handle is its position, on one scale for all stores.
class Store {
 public:
  Store(Owner owner, std::size_t total_bytes) : owner_(owner), total_bytes_(total_bytes) {}
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  ~Store();

  [[nodiscard]] Owner owner() const { return owner_; }
  engine::MemoryInfo info();

  /// Empty when memory has run out.
  std::optional<PageHandle> create(std::size_t size);
  /// A page whose memory is in another's books.
  PageHandle borrow(std::size_t size);
  void destroy(PageHandle page);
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
