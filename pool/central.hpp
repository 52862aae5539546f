#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "pool/block.hpp"
#include "pool/claim.hpp"
#include "pool/heap.hpp"
#include "pool/pending_work.hpp"
#include "pool/record_pool.hpp"
#include "pool/request.hpp"
#include "pool/slabs.hpp"
#include "pool/spin_lock.hpp"
#include "pool/stamp_set.hpp"

namespace streampool::engine {

/// All of a pool's free memory that is in no queue's cache. It turns ranges into blocks and back.
///
/// Every call needs the lock, which is never held across a driver call. A queue's cache is locked
/// before it, not after.
class Central {
 public:
  enum class Effort : std::uint8_t { kQuick, kThorough };

  Central() = default;
  Central(const Central&) = delete;
  Central& operator=(const Central&) = delete;
  ~Central();

  void lock() noexcept { lock_.lock(); }
  void unlock() noexcept { lock_.unlock(); }

  /// Comes before any use of `queue` or its stamps.
  void add_queue(Timeline& queue);

  /// One large block, or a batch of small ones joined by `next`. Null if nothing fits.
  Block* take(const Request& request, Claim& claim, Effort effort);
  /// Takes back a block, whose own stamp covers all work on it.
  void put(Block* block) noexcept;
  /// After this, one `put_shared` cannot fail.
  void reserve_shared() {
    if (shared_.size() == shared_.capacity()) shared_.reserve((2 * shared_.size()) + 1);
  }
  /// Takes back a block that several queues may still be using.
  void put_shared(Block* block, StampSet stamps);

  /// Takes out, oldest first, about `bytes` of the blocks that await several queues, if `claim`
  /// accepts all their stamps. Once the queue has waited, they can be put back under its stamp.
  Block* take_shared(std::size_t bytes, Claim& claim) noexcept;

  std::vector<Stamp> unfinished_work() { return pending_.unfinished(); }
  /// Acts on all that polling has shown to be finished.
  void settle() noexcept;

  /// Free bytes that some queue other than `except` may still be using.
  [[nodiscard]] std::size_t pending_bytes(const Timeline* except) const {
    return heap_.stamped_bytes(except) + held_back_bytes_;
  }

  Heap& heap() { return heap_; }

 private:
  struct SharedBlock {
    Block* block = nullptr;
    StampSet stamps;
  };

  Range* take_range(Shape shape, Claim& claim, Effort effort);
  Block* take_slots(const Request& request, Claim& claim, Effort effort);
  void put_slot(Block* slot) noexcept;
  void put_under(Block* block, const StampSet& at_most_one) noexcept;

  SpinLock lock_;
  RecordPool<Block> records_;
  PendingWork pending_;
  Heap heap_;
  Slabs slabs_;

  // A range or a slab has room for one stamp. What needs more is held back here.
  std::vector<SharedBlock> shared_;
  Block* homeless_slots_ = nullptr;
  std::size_t held_back_bytes_ = 0;
};

}  // namespace streampool::engine
