#pragma once

#include <cstddef>
#include <functional>
#include <iterator>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "pool/base/address_map.hpp"
#include "pool/base/call_site.hpp"
#include "pool/graph/free_ranges.hpp"
#include "pool/graph/position.hpp"
#include "pool/order/queue_user.hpp"
#include "pool/order/timeline_table.hpp"

namespace streampool::engine {

/// The memory of one graph, or of several that share it. It cuts its blocks from chunks, which are
/// live blocks of the pool, so nothing else can be given them. It has no lock.
class GraphHeap {
 public:
  /// `work` may still be pending on it.
  void add_chunk(Extent chunk, Address region, Fence work);
  /// Forgets the chunks that overlap `extent` and have no live block. It allocates no more then.
  void take_empty_chunks(Extent extent, const std::function<void(Address)>& on_each) noexcept;

  /// The stretches with no live block that touch `extent`: each within a chunk, and at least a
  /// page.
  [[nodiscard]] std::vector<Extent> unused_parts(Extent extent) const;
  /// `join_chunk` undoes it.
  void split_chunk(Address boundary);
  void join_chunk(Address boundary) noexcept;

  /// 0 if it needs another chunk. With `has_room` for one, a block that is smaller than a page
  /// stays out of larger chunks, where it would hold a large page once the graph has gone.
  Address allocate(std::size_t size, std::size_t alignment, const Position& position,
                   bool has_room);
  // These take a live block, and throw for any other address.
  /// Gives what was freed.
  Extent deallocate(Address address, const Position& position);
  /// For a block that the program never got. Its memory stays unused until its chunk goes.
  void abandon(Address address) noexcept { live_.erase(address); }
  void record_use(Address address, Timeline& queue, CaptureId capture);
  /// Wherever the block is freed, its memory awaits what `position`, in a capture, follows.
  void note_work_at(Address address, const Position& position);
  /// A queue's work outside captures, which may be on the block unless the queue, as `capturing`,
  /// allocated it.
  void note_earlier_work(Address address, Fence fence, const Lineage* capturing);
  std::shared_ptr<const void> lifetime_of(Address address);
  CallSiteId call_site_of(Address address) { return block_at(address).call_site; }
  /// It does nothing if the block has gone.
  void set_call_site(Address address, CallSiteId site) noexcept;

  /// The one that holds `address`, with the size that was asked for.
  [[nodiscard]] std::optional<Extent> find_block(Address address) const;
  [[nodiscard]] std::vector<Extent> live_blocks() const;
  /// Visits the live blocks that start in `extent`, with their rounded sizes.
  void for_each_block(Extent extent, const std::function<void(Extent, CallSiteId)>& visit) const;
  /// Makes these the only live blocks.
  void restore(std::vector<Extent> blocks, Timeline& host);

  /// `queue` takes part in the capture, and so can tell when it is over.
  void add_witness(CaptureId capture, Timeline& queue);
  /// Their graphs do not run at the same time as later work here, so their order no longer counts.
  void forget_ended_captures(CaptureId present);
  void forget_capture(CaptureId capture);
  void note_work_on_free_memory(Fence fence) { work_.add(fence); }
  /// Covers all work outside captures on the free memory.
  [[nodiscard]] const FenceSet& work() const { return work_; }
  [[nodiscard]] std::vector<Extent> chunks() const;

  /// The handles and graphs that keep its chunks from going back.
  std::size_t holders = 0;
  std::size_t announcements = 0;
  /// Whether the program asked for it. If so its chunks go back behind all the device's work.
  bool is_private = false;

 private:
  struct User {
    QueueUser queue;
    CaptureId capture = kNoCapture;
  };
  struct Block {
    /// Its hazard is the work from before it was allocated.
    FreeRanges::Range range;
    std::size_t requested = 0;
    /// The queue that allocated it. In a capture, only a framework's counts.
    std::optional<QueueUser> origin;
    CaptureId capture = kNoCapture;
    /// In `capture`. It is only compared.
    const Lineage* lineage = nullptr;
    std::vector<User> users;
    std::shared_ptr<const void> lifetime;
    CallSiteId call_site = kNoCallSite;
  };
  struct Chunk {
    Extent extent;
    Address region = 0;
  };

  Block& block_at(Address address);
  void check_restorable(std::span<const Extent> blocks) const;
  static Hazard cover(const Block& block, const Position& position);

  std::map<Address, Chunk> chunks_;
  FreeRanges free_;
  std::map<Address, Block> live_;
  FenceSet work_;
  std::map<CaptureId, std::vector<TimelineTable::Pin>> witnesses_;
};

}  // namespace streampool::engine
