#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "pool/heap/block.hpp"
#include "pool/heap/region_map.hpp"
#include "pool/pages/quota.hpp"
#include "pool/pages/segment_source.hpp"
#include "pool/provider/backend.hpp"

namespace streampool::engine {

/// Blocks that are each a driver allocation of their own. One goes back to the driver once the work
/// before its free is done. They may lie too close together for BlockMap.
class Unpooled {
 public:
  Unpooled(SegmentSource& memory, Quota& quota, Owner& owner)
      : memory_(memory), quota_(quota), owner_(owner) {}
  Unpooled(const Unpooled&) = delete;
  Unpooled& operator=(const Unpooled&) = delete;
  /// Memory that is left stays allocated: it may be in use.
  ~Unpooled();

  // These two need the lock that guards the quota.

  /// Null if it is refused.
  Block* allocate(Layout layout);
  /// Returns how many bytes went back.
  std::size_t release_finished();

  /// The block, not yet retired, that holds `address`.
  Block* find(Address address);
  /// `fences` cover all work on the block.
  void retire(Block& block, FenceSet fences);

  /// A block's allocation includes the padding that aligns it.
  void for_each_live(const std::function<void(const Block&, Extent allocation)>& visit);
  void for_each_retired(const std::function<void(Extent, Fence)>& visit);

  /// Of retired blocks.
  [[nodiscard]] std::size_t pending_bytes() const { return pending_bytes_; }
  [[nodiscard]] std::uint64_t driver_calls() const { return driver_calls_; }
  [[nodiscard]] bool blocks_to_release() const { return memory_.blocks_to_deallocate(); }

 private:
  struct Entry {
    Block block;
    Extent allocation;
    FenceSet fences;
  };
  using Entries = std::map<Address, Entry>;

  void poll_retired();

  SegmentSource& memory_;
  Quota& quota_;
  Owner& owner_;
  std::atomic<std::size_t> pending_bytes_{0};
  std::atomic<std::uint64_t> driver_calls_{0};

  std::mutex mutex_;  // Never held across a driver call.
  Entries live_;
  Entries retired_;
};

}  // namespace streampool::engine
