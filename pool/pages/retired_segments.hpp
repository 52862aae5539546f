#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <list>

#include "pool/base/mutex.hpp"
#include "pool/order/timeline.hpp"
#include "pool/pages/segment_source.hpp"

namespace streampool::engine {

/// Freed segments that are in no heap, and go back to the driver once their fences have finished.
class RetiredSegments {
 public:
  struct Entry {
    Extent segment;
    FenceSet fences;
  };

  /// Takes the entries over, which cannot fail.
  void add(std::list<Entry>& entries) noexcept;
  /// Polls the fences, and returns how many bytes went back. For one thread at a time.
  std::size_t release_finished(SegmentSource& source);

  void for_each(const std::function<void(Extent, Fence)>& visit);
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

 private:
  /// Never held across a driver call.
  Mutex mutex_;
  std::list<Entry> entries_ SP_GUARDED_BY(mutex_);
  std::atomic<std::size_t> bytes_{0};
};

}  // namespace streampool::engine
