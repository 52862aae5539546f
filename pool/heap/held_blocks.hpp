#pragma once

#include <cstddef>
#include <functional>
#include <list>

#include "pool/heap/slabs.hpp"
#include "pool/order/reuse_filter.hpp"

namespace streampool::engine {

/// Free blocks that wait outside the heaps, since a range or a slab has room for only one fence:
/// those that several queues use, and slots whose slab awaits another queue. It has no lock.
class HeldBlocks {
 public:
  /// After this, one `add` cannot fail.
  void reserve() {
    if (spare_.empty()) spare_.emplace_back();
  }
  const FenceSet& add(Block* block, FenceSet fences);
  /// Its own fence covers all work on it.
  void add_slot(Block* slot) noexcept;

  /// Gives `put` the blocks that need only their own fence now. It stops once `patience` of each
  /// sort have had to stay, and the next call goes on from there.
  void release(std::size_t patience, const std::function<void(Block*)>& put) noexcept;
  /// Takes out, oldest first, about `bytes` of the blocks that await several queues, if `filter`
  /// accepts all their fences. They are joined by `next`. It stops once `patience` have been
  /// refused.
  Block* take(std::size_t bytes, std::size_t patience, ReuseFilter& filter) noexcept;

  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  [[nodiscard]] bool has_multi_fence() const { return !multi_fence_.empty(); }
  // These are as Arena's.
  [[nodiscard]] std::size_t whole_device_bytes() const { return whole_device_bytes_; }
  [[nodiscard]] std::size_t returning_bytes(const Timeline& framework) const;

  /// With a fence that each still awaits.
  void for_each(const std::function<void(const Block&, Fence)>& visit) const;
  void check_invariants() const;

 private:
  struct Entry {
    Block* block = nullptr;
    FenceSet fences;
    /// As of its last review. A timeline that a framework leaves becomes the whole device's.
    std::size_t whole_device_bytes = 0;
  };
  using Entries = std::list<Entry>;

  void review(Entry& entry) noexcept;
  void release_slots(std::size_t patience, const std::function<void(Block*)>& put) noexcept;
  Block* remove(Entries::iterator entry) noexcept;

  Entries multi_fence_;
  Entries spare_;
  Block* first_slot_ = nullptr;
  Block* last_slot_ = nullptr;
  std::size_t bytes_ = 0;
  std::size_t whole_device_bytes_ = 0;
};

}  // namespace streampool::engine
