#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "pool/debug/painter.hpp"
#include "pool/debug/reports.hpp"
#include "pool/heap/block.hpp"
#include "pool/pages/pool_context.hpp"
#include "pool/policy/settings.hpp"

namespace streampool::engine {

/// The debug knob's part of a pool. The program's block lies between two guards in a larger one of
/// the pool's. Once freed, that is pending until its work is done, and then in quarantine.
///
/// It makes no queue wait for another, and reads only memory whose work has finished. Every call is
/// thread-safe. Its lock comes before all the pool's, and is never held while a queue of the
/// program's is touched.
class Debugger {
 public:
  /// Gives the pool a freed block back, with the work that it still awaits.
  using Release = std::function<void(Block&, const FenceSet&)>;

  /// `asan` is null if the sanitizer does not see the pool's memory.
  Debugger(const PoolContext& context, const Settings& settings, AsanView* asan, Release release);
  Debugger(const Debugger&) = delete;
  Debugger& operator=(const Debugger&) = delete;
  ~Debugger();

  /// The bytes before the program's block, which keep its alignment.
  static std::size_t front_guard(std::size_t alignment) { return std::max(alignment, kGuard); }
  static std::size_t with_guards(std::size_t size, std::size_t alignment) {
    return front_guard(alignment) + round_up(size, kMinAlignment) + kGuard;
  }

  /// Paints a new block, which lies at `start` and holds the program's `extent`. The fence covers
  /// that work.
  Fence admit(Block& block, Address start, Extent extent, Timeline& queue);
  /// Holds back a block that the program frees. `last_user` is null unless one queue's order covers
  /// all work on it. `retire` gives that work. False, with nothing done, if it is not live.
  bool hold(Address address, Timeline* last_user, const std::function<FenceSet()>& retire);

  /// Checks the blocks whose work has finished, and releases what exceeds the quarantine.
  void sweep() { sweep(quarantine_size_); }
  /// Releases all whose work has finished, and gives the bytes that are left.
  std::size_t empty_quarantine();
  /// For an allocation that has failed `failures` times. It may wait for up to `max_wait`, and then
  /// releases blocks unchecked. False if that cannot help.
  bool give_way(int failures);

  /// Checks all memory that it can now, and releases none.
  void check_all();
  /// Of the live blocks that no earlier call has reported.
  void report_leaks(std::string_view occasion);

  /// Null unless a live block starts at this address of the program's.
  Block* find_live(Address address);
  /// The program's part of the live block at `start`.
  std::optional<Extent> inside(Address start);
  void set_tag(Address address, std::string_view tag);
  /// For a block that the library itself will give back.
  void excuse_from_leaks(Address address);
  /// The live block that starts at `address`, or else the last one that did.
  std::optional<AllocationRecord> record_of(Address address);

  // For statistics. The three calls below need the lock.
  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }
  [[nodiscard]] std::size_t live_front_guard_bytes() const { return live_front_guard_bytes_; }
  [[nodiscard]] std::size_t front_guard_at(Address start) const;
  void for_each_held(const std::function<void(const Block&, Fence)>& visit) const;

 private:
  static constexpr std::size_t kGuard = kMinAlignment;

  struct Entry {
    AllocationRecord life;
    Block* block = nullptr;
    /// With its guards.
    Extent whole;
    /// While it is live, the painting. After that, all work on it.
    FenceSet work;
    bool is_poisoned = false;
    bool is_damage_reported = false;
    bool needs_leak_report = true;

    [[nodiscard]] Extent front() const {
      return {whole.address, life.extent.address - whole.address};
    }
    [[nodiscard]] Extent back() const {
      return {life.extent.end(), whole.end() - life.extent.end()};
    }
    [[nodiscard]] bool is_idle() const { return work.any_unfinished().timeline == nullptr; }
  };
  using Entries = std::list<Entry>;

  void sweep(std::size_t kept_bytes);
  void poll(bool is_urgent);
  void await_pending();
  /// Runs them under the lock, as far as the side queue is not held up, and logs what they find.
  void examine(const std::function<void(Findings&)>& checks);

  // These need the lock.
  Entry* live_entry(Address address);
  void remember(const AllocationRecord& freed);
  void check_finished(Findings& findings);
  void check_guards(Entry& entry, Findings& findings);
  void check_poison(Entry& entry, Findings& findings);
  void release_first(Entries& entries);
  void release_unchecked();
  void touching(Extent memory, const std::function<void()>& call);

  Device& device_;
  AsanView* const asan_;
  const Release release_;
  const std::string memory_name_;
  const std::size_t quarantine_size_;
  const std::chrono::nanoseconds max_wait_;
  const bool is_zeroing_;
  const bool is_on_loan_;
  const Painter painter_;

  std::mutex mutex_;
  /// By the program's address.
  std::map<Address, Entry> live_;
  std::size_t live_front_guard_bytes_ = 0;
  // Both are oldest first.
  Entries pending_;
  Entries quarantine_;
  std::size_t held_bytes_ = 0;
  std::size_t quarantined_bytes_ = 0;
  FenceSet awaited_;
  /// A check that the side queue has not finished. It may be of any block.
  Fence held_up_;
  /// Empty if a pending block may have finished without progress.
  std::optional<std::uint64_t> progress_seen_;
  bool has_released_unchecked_ = false;

  /// The latest frees, oldest first, and the latest of them at each address.
  std::deque<AllocationRecord> history_;
  std::unordered_map<Address, const AllocationRecord*> last_freed_;
};

}  // namespace streampool::engine
