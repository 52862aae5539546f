#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "pool/adaptors/observer.hpp"
#include "pool/base/mutex.hpp"
#include "pool/order/family.hpp"
#include "pool/policy/settings.hpp"
#include "src/recording/trace_file.hpp"

namespace streampool::detail {

/// Writes what a pool is asked to do as a trace of format version 3, with the waits and completions
/// that the pool knew of at each point. The trace ends with the recorder, or at exit.
class Recorder final : public engine::Observer {
 public:
  /// `settings` are the pool's, with `mapping` decided. Throws Error.
  Recorder(std::string path, const engine::Settings& settings, const engine::Family& family);
  ~Recorder() override;

  void before_allocation() noexcept override;
  void on_allocated(engine::Extent block, std::size_t alignment, engine::Fence fence,
                    engine::CallSiteId site) noexcept override;
  void on_out_of_memory(std::size_t size, engine::Timeline& queue, std::size_t room,
                        engine::CallSiteId site) noexcept override;
  void on_free(engine::Extent block, engine::Timeline& queue,
               std::span<engine::Timeline* const> users) noexcept override;
  void on_tagged(engine::Address block, std::string_view tag) noexcept override;
  void on_trimmed(std::size_t reserved_bytes) noexcept override;
  void on_limit(std::size_t limit) noexcept override;
  void on_paused(bool keeps_contents) noexcept override;
  void on_resumed() noexcept override;
  void on_brought_home() noexcept override;
  /// So that the file reaches the peak, however the program ends.
  void after_slow_call() noexcept override { flush(); }

  void flush() noexcept;
  void end() noexcept;

 private:
  struct Mark {
    engine::Epoch epoch = 0;
    std::uint64_t id = 0;
  };

  /// What the trace has said of one timeline.
  struct Lane {
    engine::Timeline& timeline;
    std::string label;
    /// The epoch of the frees and waits since the last mark; 0 if there are none.
    engine::Epoch unmarked = 0;
    engine::Epoch marked = 0;
    /// Not yet done, oldest first.
    std::deque<Mark> marks;
    /// The newest mark of each other lane that it has waited for.
    std::map<const Lane*, std::uint64_t> awaited;
  };

  /// Runs `write` under the lock. `how` is the detail of any completions that are new.
  template <typename Write>
  void record(Write write, std::string_view how = {}) noexcept;
  Lane& lane_of(engine::Timeline& timeline) SP_REQUIRES(mutex_);
  std::uint64_t id_of(engine::Address address) SP_REQUIRES(mutex_);
  void move_to(engine::CallSiteId site) SP_REQUIRES(mutex_);
  void note_work(Lane& lane, engine::Epoch epoch) SP_REQUIRES(mutex_);
  const Mark* newest_mark(Lane& lane, engine::Epoch epoch) SP_REQUIRES(mutex_);
  void mark(Lane& lane) SP_REQUIRES(mutex_);
  void catch_up(std::string_view how) SP_REQUIRES(mutex_);
  void write_waits(Lane& lane) SP_REQUIRES(mutex_);

  const engine::Family& family_;
  /// No spin lock: its holder may block in a write, or in the driver.
  engine::Mutex mutex_;
  std::atomic<std::uint64_t> progress_seen_{0};
  std::uint64_t mark_count_ SP_GUARDED_BY(mutex_) = 0;
  std::vector<std::unique_ptr<Lane>> lanes_ SP_GUARDED_BY(mutex_);  // By the timeline's slot.
  std::vector<engine::Address> areas_ SP_GUARDED_BY(mutex_);
  /// That of the latest `at` row.
  engine::CallSiteId site_ SP_GUARDED_BY(mutex_) = engine::kNoCallSite;
  std::vector<bool> is_site_described_ SP_GUARDED_BY(mutex_);
  TraceFile file_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::detail
