#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "src/trace/trace.hpp"
#include "streampool/call_sites.hpp"
#include "streampool/event.hpp"
#include "streampool/pool.hpp"
#include "streampool/queue.hpp"

namespace streampool::trace {

/// Applies a trace's operations to a pool, one at a time and in order, on queues of its own. On
/// sim, a recording's work stays pending as it was recorded. Elsewhere the queues hold no work.
class Player {
 public:
  /// `trace` must outlive it. The caller makes `pool`, from `trace.knobs` if it likes.
  Player(const Trace& trace, const Pool& pool);
  Player(const Player&) = delete;
  Player& operator=(const Player&) = delete;
  /// Frees the blocks that are live and lets the queues finish, even after a failure.
  ~Player();

  /// From now on the blocks carry their call sites, which takes time.
  void keep_call_sites();

  /// Throws what the pool throws.
  void apply(const Operation& operation);
  /// Applies every operation.
  void play();
  /// After the last operation: frees the leftovers, synchronizes the queues, puts the pool's
  /// first limit back and resumes it. The trace can then be played again.
  void rewind();

  /// Null unless the slot holds a live block of one byte or more.
  [[nodiscard]] void* block(std::uint32_t slot) const { return blocks_[slot]; }
  [[nodiscard]] std::span<const Queue> queues() const { return queues_; }

 private:
  void allocate(const Operation& operation);
  void deallocate(const Operation& operation);
  void pause(PauseMode mode) const;
  void note_call_site(void* block) const;
  void keep_work_pending(const Operation& free);
  void keep_busy(std::uint16_t queue);

  const Trace& trace_;
  Pool pool_;
  std::size_t first_limit_;
  std::vector<Queue> queues_;
  std::vector<void*> blocks_;
  std::vector<std::optional<Event>> marks_;
  std::vector<CallSiteId> site_ids_;  // As Trace::sites. Empty unless they are kept.
  std::uint32_t site_ = 0;
  // By queue, whether it has a task after its last mark. Null where the queues hold no work.
  std::shared_ptr<std::vector<bool>> is_busy_;
  std::unordered_multimap<std::uint32_t, std::uint16_t> users_;  // By slot.
};

}  // namespace streampool::trace
