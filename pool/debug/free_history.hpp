#pragma once

#include <cstddef>
#include <deque>
#include <unordered_map>

#include "pool/debug/reports.hpp"

namespace streampool::engine {

/// The latest frees, to tell where a block was freed first. It has no lock.
class FreeHistory {
 public:
  void add(const AllocationRecord& freed) {
    records_.push_back(freed);
    latest_[freed.extent.address] = &records_.back();
    if (records_.size() <= kLength) return;
    const auto oldest = latest_.find(records_.front().extent.address);
    if (oldest != latest_.end() && oldest->second == &records_.front()) latest_.erase(oldest);
    records_.pop_front();
  }

  /// The last block that started there, or null.
  [[nodiscard]] const AllocationRecord* find(Address address) const {
    const auto found = latest_.find(address);
    return found != latest_.end() ? found->second : nullptr;
  }

 private:
  static constexpr std::size_t kLength = 100'000;

  std::deque<AllocationRecord> records_;
  std::unordered_map<Address, const AllocationRecord*> latest_;
};

}  // namespace streampool::engine
