#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "src/trace/error.hpp"

namespace streampool::trace {

/// Hands out dense indices, the latest that came back first.
class Slots {
 public:
  /// `things` is what they are for, in the plural.
  Slots(std::string_view things, std::uint32_t limit) : things_(things), limit_(limit) {}

  /// Throws TraceError.
  std::uint32_t take() {
    if (!spare_.empty()) {
      const std::uint32_t slot = spare_.back();
      spare_.pop_back();
      return slot;
    }
    if (count_ == limit_) {
      throw TraceError("more than {} {} are live, the limit", limit_, things_);
    }
    return count_++;
  }
  void give_back(std::uint32_t slot) { spare_.push_back(slot); }
  /// The most that were out at once.
  [[nodiscard]] std::uint32_t count() const { return count_; }

 private:
  std::string_view things_;
  std::uint32_t limit_;
  std::uint32_t count_ = 0;
  std::vector<std::uint32_t> spare_;
};

}  // namespace streampool::trace
