#pragma once

#include <bit>
#include <cstddef>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "backends/level_zero/mappings.hpp"
#include "pool/base/mutex.hpp"
#include "pool/provider/backend.hpp"

namespace streampool::level_zero {

/// What a PageHandle points to.
struct Page {
  const Device& owner;
  std::size_t size = 0;
  std::vector<Piece> pieces;
};

inline Page& to_page(engine::PageHandle page) { return *std::bit_cast<Page*>(page); }

/// Owns the records of a context's pages, of which a failure may leave some behind.
class PageTable {
 public:
  engine::PageHandle add(const Device& owner, std::size_t size) {
    auto page = std::make_unique<Page>(Page{owner, size});
    const auto handle = std::bit_cast<engine::PageHandle>(page.get());
    const engine::LockGuard lock(mutex_);
    pages_.emplace(handle, std::move(page));
    return handle;
  }

  void remove(engine::PageHandle page) noexcept {
    const engine::LockGuard lock(mutex_);
    pages_.erase(page);
  }

 private:
  engine::Mutex mutex_;
  std::unordered_map<engine::PageHandle, std::unique_ptr<Page>> pages_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::level_zero
