#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include "pool/backend.hpp"
#include "pool/budget.hpp"
#include "pool/group.hpp"
#include "pool/pool.hpp"
#include "pool/settings.hpp"
#include "pool/timeline_table.hpp"

namespace streampool::engine {

/// A device's backend, timelines and pools. Every call is thread-safe. Destroying it does not wait:
/// memory that may still be in use is left to the driver.
class Device {
 public:
  explicit Device(std::unique_ptr<Backend> backend);

  [[nodiscard]] Backend& backend() const { return *backend_; }
  TimelineTable& timelines() { return timelines_; }

  /// Null if the initial size cannot be had.
  Pool* open_pool(const Settings& settings, std::shared_ptr<Budget> budget = nullptr);
  /// Does not block. The pool lingers for as long as any of its memory may be in use.
  void close_pool(Pool& pool);

  /// Has the pools give back at least `bytes` of idle memory, or all that there is.
  Trimmed trim_pools(std::size_t bytes) { return group_.trim(bytes, nullptr); }
  /// Gives back the idle memory that pools are not to keep. For after a synchronize.
  void release_excess();
  /// Waits for the frees of closed pools, as long as their settings allow, and gives back the
  /// memory.
  void await_closed_pools();

 private:
  struct Member {
    std::shared_ptr<Pool> pool;
    bool is_closed = false;
  };

  std::vector<Member> members();
  void reap_closed_pools();

  const std::unique_ptr<Backend> backend_;
  TimelineTable timelines_;
  Group group_;

  std::mutex mutex_;
  std::vector<Member> members_;
};

}  // namespace streampool::engine
