#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <vector>

#include "pool/base/prefetch.hpp"

namespace streampool::engine {

/// Recycles bookkeeping records, which have a `next` pointer, so that warm calls never reach
/// malloc. `reserve` is the only step that can fail: call it before changing anything.
template <typename Record>
class RecordPool {
 public:
  void reserve(std::size_t count) {
    while (spare_count_ < count) [[unlikely]] {
      chunks_.push_back(std::make_unique<Chunk>());
      for (Record& record : *chunks_.back()) give(&record);
    }
  }

  /// The record holds whatever its last user left in it.
  Record* take() noexcept {
    Record* const record = spare_;
    spare_ = record->next;
    prefetch_to_write(spare_);
    --spare_count_;
    return record;
  }

  void give(Record* record) noexcept {
    record->next = spare_;
    spare_ = record;
    ++spare_count_;
  }

  /// Spare records too.
  template <typename Visit>
  void for_each(Visit visit) {
    for (const std::unique_ptr<Chunk>& chunk : chunks_) {
      for (Record& record : *chunk) visit(record);
    }
  }

 private:
  using Chunk = std::array<Record, 128>;

  Record* spare_ = nullptr;
  std::size_t spare_count_ = 0;
  std::vector<std::unique_ptr<Chunk>> chunks_;
};

}  // namespace streampool::engine
