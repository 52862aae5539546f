#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "pool/pause/host_copy.hpp"
#include "pool/pause/live_spans.hpp"
#include "pool/stack/allocator_stack.hpp"

namespace streampool::engine {

enum class PauseMode : std::uint8_t { kKeep, kDrop };

/// Takes the memory from under a paused pool's blocks, and puts it back. Pages come and go a run at
/// a time, while other runs are copied. It has no lock.
///
/// At any moment each live byte is in its page or in the host copy. So after a failure halfway,
/// either call finishes its job or undoes the other's.
class Evacuation {
 public:
  Evacuation(CachingAllocator& core, const HostCopy& host_copy)
      : backend_(core.device().backend()), mapper_(core.mapper()), host_copy_(host_copy) {}
  Evacuation(const Evacuation&) = delete;
  Evacuation& operator=(const Evacuation&) = delete;
  ~Evacuation();

  /// For a pool whose pages all have their contents, and no work. With kKeep, the host copy has
  /// room for the spans.
  void begin(PauseMode mode, LiveSpans spans) noexcept;
  void leave();
  /// False if the memory is refused. Some of the pages may have theirs by then.
  bool come_back();
  /// Blocks until no copy is under way.
  void settle();

  /// Whether some of the contents are in the host copy alone, or lost.
  [[nodiscard]] bool has_left() const { return evacuated_end_ != 0; }
  [[nodiscard]] PauseMode mode() const { return mode_; }

 private:
  enum class Direction : std::uint8_t { kToHost, kToDevice };

  void unsettle();
  void vacate_all(PageHeap& pages);
  bool refill_all(PageHeap& pages);
  void copy(Extent run, Direction direction);
  void restore(Extent run);

  Backend& backend_;
  PageMapper& mapper_;
  const HostCopy& host_copy_;
  std::optional<QueueHandle> queue_;
  bool is_settled_ = true;

  PauseMode mode_ = PauseMode::kKeep;
  LiveSpans spans_;
  /// Pages go in the order of their addresses. Those from here on still have their contents.
  Address evacuated_end_ = 0;
};

}  // namespace streampool::engine
