// Where a pool's memory went.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "streampool/device.hpp"
#include "streampool/export.h"
#include "streampool/memory_kind.hpp"

namespace streampool {

/// What is counted for a pool, for each of its buckets and for each of its queues.
struct Counts {
  std::size_t requested_bytes = 0;  ///< In live blocks, as asked for.
  std::size_t allocated_bytes = 0;  ///< In live blocks, after rounding.
  std::size_t pending_bytes = 0;    ///< Free, behind work that the pool has not seen finish.
  std::size_t cached_bytes = 0;     ///< Free for any queue.
  std::size_t reserved_bytes = 0;   ///< Taken from the driver: allocated, pending and cached.

  std::uint64_t allocations = 0;
  std::uint64_t hits = 0;          ///< Allocations from the queue's own cache.
  std::uint64_t waits = 0;         ///< Times that one queue was made to wait for another.
  std::uint64_t stitches = 0;      ///< Times that scattered pages were mapped side by side.
  std::uint64_t driver_calls = 0;  ///< Calls that took, mapped or returned memory.

#if __cplusplus >= 202002L
  friend bool operator==(const Counts&, const Counts&) = default;
#endif
};

struct PoolStats : Counts {
  /// Exact with one queue. With more it may be off by what their caches hold.
  std::size_t peak_allocated_bytes = 0;
  std::size_t peak_reserved_bytes = 0;

#if __cplusplus >= 202002L
  friend bool operator==(const PoolStats&, const PoolStats&) = default;
#endif
};

/// The host pages of the knob `overflow`. PoolStats counts their blocks and holes, but its reserved
/// bytes are the device's alone.
struct OverflowStats {
  std::size_t allocated_bytes = 0;  ///< In live blocks that have yet to be brought home.
  std::size_t reserved_bytes = 0;
  std::size_t peak_reserved_bytes = 0;
  std::uint64_t allocations = 0;  ///< Those for which the device had no room.
};

/// Blocks, and holes between them, that are larger than the bucket before and no larger than
/// `size`.
struct BucketStats : Counts {
  std::size_t size = 0;

#if __cplusplus >= 202002L
  friend bool operator==(const BucketStats&, const BucketStats&) = default;
#endif
};

/// The blocks that a queue has allocated, the memory that awaits it, and its own cache.
struct QueueStats : Counts {
  /// A queue that has gone may pass its id, and its counts, to a new one.
  std::size_t id = 0;
  /// As Queue::native. Empty for synchronous calls, and for memory that awaits the whole device.
  std::optional<void*> native;
  /// The most by which its allocations have exceeded its frees.
  std::size_t peak_allocated_bytes = 0;

#if __cplusplus >= 202002L
  friend bool operator==(const QueueStats&, const QueueStats&) = default;
#endif
};

enum class BlockState { live, pending, cached };

struct BlockInfo {
  struct Piece {
    void* address = nullptr;
    std::size_t size = 0;
  };

  void* address = nullptr;
  std::size_t size = 0;
  std::size_t requested_size = 0;  ///< 0 unless it is live.
  BlockState state = BlockState::live;
  /// The QueueStats::id that counts it, if one does.
  std::optional<std::size_t> queue;
  std::string tag;
  /// Where a stitched block's memory lies among the other blocks. Empty for any other.
  std::vector<Piece> pieces;
};

/// A pool at one moment.
struct Snapshot {
  std::uint64_t pool = 0;  ///< No other pool of the process has this number.
  Backend backend = Backend::host;
  int device = 0;
  MemoryKind kind = MemoryKind::device;

  PoolStats stats;
  std::vector<BucketStats> buckets;  ///< Those in use, by size.
  std::vector<QueueStats> queues;    ///< By id.
  std::vector<BlockInfo> blocks;     ///< By address. They add up to reserved and overflow bytes.
};

/// With `counts`, a snapshot lists no blocks.
enum class SnapshotDetail { counts, blocks };

/// One line, with the names of Snapshot's fields. Addresses are hexadecimal text.
STREAMPOOL_API std::string to_json(const Snapshot& snapshot);
/// Prometheus' text format, without the blocks.
STREAMPOOL_API std::string to_prometheus(const std::vector<Snapshot>& snapshots);
/// A line for each live block, largest first, under a line that sums them. Empty if there is none.
STREAMPOOL_API std::string to_leak_list(const Snapshot& snapshot);

}  // namespace streampool
