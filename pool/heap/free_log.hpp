#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <vector>

#include "pool/base/units.hpp"
#include "pool/order/timeline.hpp"

namespace streampool::engine {

/// One queue's latest frees. A merged hole has one fence for all of it; this tells, when it
/// matters, which parts of the hole the queue's unfinished work can really touch.
class FreeLog {
 public:
  explicit FreeLog(std::size_t length) : entries_(length) {}
  FreeLog(const FreeLog&) = delete;
  FreeLog& operator=(const FreeLog&) = delete;

  void add(Extent extent, Epoch epoch) noexcept {
    if (newest_ == entries_.begin()) newest_ = entries_.end();
    Entry& entry = *--newest_;
    forgotten_ = std::max(forgotten_, entry.epoch);
    entry = {extent, epoch};
  }

  /// All that was freed after epoch `finished`, by address; extents may overlap. Empty if the log
  /// does not reach back so far.
  [[nodiscard]] std::optional<std::vector<Extent>> freed_after(Epoch finished) const {
    if (forgotten_ > finished) return std::nullopt;
    std::vector<Extent> freed;
    for (const Entry& entry : entries_) {
      if (entry.epoch > finished) freed.push_back(entry.extent);
    }
    std::ranges::sort(freed, {}, &Extent::address);
    return freed;
  }

 private:
  struct Entry {
    Extent extent;
    Epoch epoch = 0;
  };

  std::vector<Entry> entries_;
  std::vector<Entry>::iterator newest_ = entries_.end();
  /// No entry that was overwritten is newer.
  Epoch forgotten_ = 0;
};

}  // namespace streampool::engine
