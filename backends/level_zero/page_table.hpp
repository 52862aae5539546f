#pragma once

#include <bit>
#include <cstddef>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "backends/level_zero/mappings.hpp"
#include "backends/level_zero/types.hpp"

namespace streampool::level_zero {

/// What a PageHandle points to.
struct Page {
  const Device& owner;
  std::size_t size = 0;
  std::vector<Piece> pieces;
};

inline Page& to_page(PageHandle page) { return *std::bit_cast<Page*>(page); }

/// Owns the records of a context's pages, of which a failure may leave some behind.
class PageTable {
 public:
  PageHandle add(const Device& owner, std::size_t size) {
    auto page = std::make_unique<Page>(Page{owner, size});
    const auto handle = std::bit_cast<PageHandle>(page.get());
    const LockGuard lock(mutex_);
    pages_.emplace(handle, std::move(page));
    return handle;
  }

  void remove(PageHandle page) noexcept {
    const LockGuard lock(mutex_);
    pages_.erase(page);
  }

 private:
  Mutex mutex_;
  std::unordered_map<PageHandle, std::unique_ptr<Page>> pages_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::level_zero
