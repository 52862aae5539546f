#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "streampool/budget.hpp"
#include "streampool/device.hpp"
#include "streampool/export.h"
#include "streampool/memory_kind.hpp"
#include "streampool/queue.hpp"
#include "streampool/statistics.hpp"

namespace streampool {

namespace detail {
class PoolState;
}

inline constexpr std::size_t default_alignment = 256;

/// What a pause does with the contents of the live blocks.
enum class PauseMode {
  keep,  ///< They are saved in host memory.
  drop,  ///< They come back as zeros.
};

/// A shared handle to a caching pool of one kind of memory. Every call is thread-safe. Dropping the
/// last handle does not block, and the pool lives on for its blocks: see memory.hpp.
class STREAMPOOL_API Pool {
 public:
  /// `knobs`, such as "limit=8G,zero_init=true", override those in STREAMPOOL_CONF.
  explicit Pool(const Device& device, std::string_view knobs = {})
      : Pool(device, MemoryKind::device, knobs) {}
  Pool(const Device& device, MemoryKind kind, std::string_view knobs = {});
  /// Its reserved bytes also count against `budget`.
  Pool(const Device& device, const Budget& budget, std::string_view knobs = {})
      : Pool(device, MemoryKind::device, budget, knobs) {}
  Pool(const Device& device, MemoryKind kind, const Budget& budget, std::string_view knobs = {});

  /// Uses the caller's own memory, of 64 KiB or more, and no other. No work may be pending on it,
  /// and it must outlive the pool's handles, its blocks and the work on them. It never grows or
  /// shrinks: knobs for that are ignored, and `set_limit` and `set_release_threshold` throw.
  static Pool over(const Device& device, MemoryKind kind, void* memory, std::size_t size,
                   std::string_view knobs = {});

  Pool(const Pool&) = default;  // No move: a handle is never empty.
  Pool& operator=(const Pool&) = default;

  /// A pool of a host kind serves the whole family: this is the device that it was made through.
  [[nodiscard]] Device device() const;
  [[nodiscard]] MemoryKind kind() const noexcept;
  /// For `read_only_shared`, or by the knob `read_only`. It is a promise that nothing enforces.
  [[nodiscard]] bool is_read_only() const noexcept;

  /// A block for work enqueued on `queue` from now on; null for size 0. `alignment` is a power of
  /// two up to 2 MiB. Throws OutOfMemory or Error.
  [[nodiscard]] void* allocate(std::size_t size, const Queue& queue,
                               std::size_t alignment = default_alignment) const;
  /// Like `allocate`, but gives null on any failure. The cause of an Error is logged.
  [[nodiscard]] void* try_allocate(std::size_t size, const Queue& queue,
                                   std::size_t alignment = default_alignment) const noexcept;

  /// A block on which no earlier work is pending, so that the host and every queue may use it at
  /// once. At a limit, or past `max_pending`, it may block for up to `max_wait`. With `zero_init`
  /// or `debug` it also waits for its own fill.
  [[nodiscard]] void* allocate_sync(std::size_t size,
                                    std::size_t alignment = default_alignment) const;

  /// The block is dead once the work that `queue` holds now is done. Any queue of the device will
  /// do. Null is ignored; any other pointer that is not a live block of this pool throws Error.
  void deallocate(void* block, const Queue& queue) const;

  /// Frees with no queue, and never waits for the device. The memory is reused after the work that
  /// the Queue that allocated it, and each one given to `record_use`, holds now. All other work on
  /// the block must be done, as must that of a raw or per-thread stream that allocated it.
  void deallocate_sync(void* block) const;

  /// `queue` uses the block too: its free also waits for the work that `queue` holds by then. It
  /// may be of any device of the family.
  void record_use(void* block, const Queue& queue) const;

  /// Names a live block in snapshots, traces and out-of-memory messages: up to 256 bytes, with no
  /// control character. An empty tag takes the last away.
  void set_tag(void* block, std::string_view tag) const;

  /// Gives idle memory back to the driver, and returns how much. Memory that queues may still
  /// be using stays. On CUDA, only mapped memory goes back without a wait for the device.
  std::size_t trim() const { return trim_to(0); }
  /// The same, but stops once no more than `reserved_bytes` are reserved.
  std::size_t trim_to(std::size_t reserved_bytes) const;

  /// The cap on reserved bytes, or `no_limit`.
  [[nodiscard]] std::size_t limit() const noexcept;
  /// The pool never grows past `limit` from now on. Memory above it goes back as in `trim` if it is
  /// idle, and otherwise at the first Queue::synchronize that finds it so.
  void set_limit(std::size_t limit) const;

  /// Idle memory above so many reserved bytes goes back at each Queue::synchronize.
  [[nodiscard]] std::size_t release_threshold() const noexcept;
  void set_release_threshold(std::size_t threshold) const;

  /// As the knob: once more freed memory than this awaits other queues, a queue waits for some of
  /// it before the pool grows. Empty is `auto`, and `no_limit` is `none`.
  [[nodiscard]] std::optional<std::size_t> max_pending() const noexcept;
  void set_max_pending(std::optional<std::size_t> bytes) const;

  /// `handler` is called, with the size asked for, by an allocation that is about to fail. It may
  /// free blocks, and returns true for another try. An empty one removes the last.
  void set_out_of_memory_handler(std::function<bool(std::size_t)> handler) const;

  /// Waits for the work of the device's family, and gives all the pool's memory back to the driver.
  /// Every block keeps its address, and may be freed, but nothing may touch one or allocate until
  /// `resume`. It does nothing if the pool is paused. Throws OutOfMemory if the host lacks room,
  /// and Error during a capture, with a block that is exported, or if the memory is not mapped.
  void pause(PauseMode mode = PauseMode::keep) const;
  /// Puts memory and contents back, and blocks until they are there. It does nothing unless the
  /// pool is paused. If other pools' idle memory is not enough, it throws OutOfMemory and stays
  /// paused.
  void resume() const;
  [[nodiscard]] bool is_paused() const noexcept;
  /// What a pause has given back, and `resume` needs at most.
  [[nodiscard]] std::size_t paused_bytes() const noexcept;
  /// The host memory for saved contents, which is kept for the next pause.
  [[nodiscard]] std::size_t host_copy_bytes() const noexcept;
  /// Gives that back, and returns how much. That is nothing while it holds a paused pool's
  /// contents.
  std::size_t release_host_copy() const;
  /// For what depends on the pages, such as RDMA registrations. The two alternate, so a pause that
  /// fails calls both. Either may be empty, and may use the pool but not pause or resume it. If
  /// `before_pause` throws, there is no pause.
  void set_pause_callbacks(std::function<void()> before_pause,
                           std::function<void()> after_resume) const;

  /// Moves the blocks that the knob `overflow` has put in host memory to the device, as far as that
  /// has room, and returns how many bytes of pages have moved. They keep their addresses. It first
  /// waits for the device's work, and nothing may touch those blocks until it returns. Blocks that
  /// were there during a graph's capture stay. Throws Error during a capture or a pause.
  std::size_t bring_home() const;
  [[nodiscard]] OverflowStats overflow_stats() const;

  /// Exact while no other thread uses the pool. It makes no driver call, and takes time linear in
  /// the free blocks.
  [[nodiscard]] PoolStats stats() const;
  /// Holds up the pool's other calls, for a time linear in all its blocks.
  [[nodiscard]] Snapshot snapshot(SnapshotDetail detail = SnapshotDetail::blocks) const;
  /// The peaks start again from the current values.
  void reset_peaks() const;

  bool operator==(const Pool& other) const noexcept;
  bool operator!=(const Pool& other) const noexcept { return !(*this == other); }

 private:
  friend detail::Access;
  explicit Pool(std::shared_ptr<detail::PoolState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::PoolState> state_;
};

/// Every pool of the process, oldest first. That includes default ones, dropped ones that still
/// hold memory, and the pinned one through which some fills are staged.
STREAMPOOL_API std::vector<Pool> all_pools();

}  // namespace streampool
