#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "pool/adaptors/adaptor.hpp"
#include "pool/base/mutex.hpp"
#include "pool/debug/exit_checks.hpp"
#include "pool/debug/free_history.hpp"
#include "pool/debug/painter.hpp"

namespace streampool::engine {

/// The debug knob. The program's block lies between two guards in a larger one from below. Once
/// freed, that is pending until its work is done, and then in quarantine.
///
/// It makes no queue wait for another, and reads only memory whose work has finished. Its lock
/// comes before those below, and is never held while a queue of the program's is touched.
class DebugAdaptor final : public Adaptor, public CheckedAtExit {
 public:
  /// `asan` is null if the sanitizer does not see the pool's memory.
  DebugAdaptor(Layers layers, const PoolContext& context, AsanView* asan);
  ~DebugAdaptor() override;

  Allocation allocate(Layout layout, std::size_t requested, Timeline& queue) override;
  void deallocate(Allocation allocation, Timeline& queue) override;
  Block* find(Address address) override;
  std::optional<Extent> find_containing(Address address) override;
  void set_tag(Allocation allocation, std::string_view tag) override;
  Trimmed trim(std::size_t bytes) override;
  void catch_up() override;
  void inspect(HeapSnapshot& snapshot) override;

  void check_all() override;
  void report_leaks(std::string_view occasion) override;

  /// For an allocation that has failed `failures` times. It may wait for up to `max_wait`, and then
  /// releases blocks unchecked. False if that cannot help.
  bool release_quarantine(int failures);
  /// Checks what it can, and from then on neither paints nor checks until `resume`.
  void pause();
  /// With `is_zeroed`, the live blocks have lost their guards.
  void resume(bool is_zeroed) noexcept;
  /// For a block that the library itself will give back, as it does a graph's memory.
  void excuse_from_leaks(Address address);
  /// Throws if the last block that started there has been freed.
  void reject_if_freed(Address address);
  std::string describe_stacks_of(Address live_block);

 private:
  struct Entry {
    AllocationRecord record;
    Block* block = nullptr;
    /// With its guards.
    Extent whole;
    /// While it is live, the painting. After that, all work on it.
    FenceSet work;
    bool is_poisoned = false;
    /// Once their damage is reported, or a pause has taken their paint.
    bool are_guards_ignored = false;
    bool needs_leak_report = true;

    [[nodiscard]] Extent front() const {
      return {whole.address, record.extent.address - whole.address};
    }
    [[nodiscard]] Extent back() const {
      return {record.extent.end(), whole.end() - record.extent.end()};
    }
    [[nodiscard]] bool is_idle() const { return work.are_finished(); }
  };
  using Entries = std::list<Entry>;

  void hold(Address address, Timeline& queue) SP_EXCLUDES(mutex_);
  /// Checks the blocks whose work has finished, and releases those beyond `kept_bytes`.
  void sweep(std::size_t kept_bytes) SP_EXCLUDES(mutex_);
  /// Gives the bytes that are left, since their work has not finished.
  std::size_t empty_quarantine() SP_EXCLUDES(mutex_);
  void poll(DeviceEvent device_event) SP_EXCLUDES(mutex_);
  void await_pending() SP_EXCLUDES(mutex_);
  /// Runs them under the lock, as far as the side queue is not held up, and logs what they find.
  void examine(const std::function<void(Findings&)>& checks) SP_EXCLUDES(mutex_);

  Entry* live_entry(Address address) SP_REQUIRES(mutex_);
  /// The live block whose front guard begins at `start`, or null.
  const Entry* entry_guarded_from(Address start) const SP_REQUIRES(mutex_);
  void check_finished(Findings& findings) SP_REQUIRES(mutex_);
  void check_guards(Entry& entry, Findings& findings);
  void check_poison(Entry& entry, Findings& findings);
  void release_first(Entries& entries) SP_REQUIRES(mutex_);
  void release_held() SP_REQUIRES(mutex_);
  void release_unchecked() SP_REQUIRES(mutex_);
  void unpoisoned(Extent memory, const std::function<void()>& call);

  const Settings& settings_;
  Device& device_;
  AsanView* const asan_;
  const std::string memory_name_;
  const bool is_external_;
  const Painter painter_;

  /// Shared by the frees that are under way, which may be about to paint. It comes before `mutex_`.
  SharedMutex freeing_;
  Mutex mutex_;
  bool is_paused_ SP_GUARDED_BY(mutex_) = false;
  /// By the program's address.
  std::map<Address, Entry> live_ SP_GUARDED_BY(mutex_);
  std::size_t live_front_guard_bytes_ SP_GUARDED_BY(mutex_) = 0;
  // Both are oldest first.
  Entries pending_ SP_GUARDED_BY(mutex_);
  Entries quarantine_ SP_GUARDED_BY(mutex_);
  std::size_t held_bytes_ SP_GUARDED_BY(mutex_) = 0;
  std::size_t quarantined_bytes_ SP_GUARDED_BY(mutex_) = 0;
  FenceSet awaited_ SP_GUARDED_BY(mutex_);
  /// A check that the side queue has not finished. It may be of any block.
  Fence held_up_ SP_GUARDED_BY(mutex_);
  /// The family's, at the last check. Empty if a block was already idle at its free.
  std::optional<std::uint64_t> progress_seen_ SP_GUARDED_BY(mutex_);
  bool has_released_unchecked_ SP_GUARDED_BY(mutex_) = false;
  FreeHistory history_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::engine
