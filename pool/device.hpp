#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include "pool/backend.hpp"
#include "pool/pool.hpp"
#include "pool/settings.hpp"
#include "pool/timeline_table.hpp"

namespace streampool::engine {

/// What the pools of one device share: its backend, its timelines and, when it runs short, their
/// idle memory. Every call is thread-safe.
class Device {
 public:
  explicit Device(std::unique_ptr<Backend> backend);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  /// Does not wait: memory that may still be in use is left to the driver.
  ~Device() = default;

  [[nodiscard]] Backend& backend() const { return *backend_; }
  TimelineTable& timelines() { return timelines_; }

  Pool& open_pool(const Settings& settings);
  /// Does not block. The pool lingers for as long as any of its memory may be in use.
  void close_pool(Pool& pool);
  /// Gives back what lingering pools no longer need.
  void reap_closed_pools();
  /// The same, after waiting for their frees, for as long as each pool's settings allow.
  void await_closed_pools();

 private:
  struct Member {
    std::shared_ptr<Pool> pool;
    bool is_closed = false;
  };

  std::vector<Member> members();
  Trimmed trim_other_pools(const Supply& asker, std::size_t bytes);

  const std::unique_ptr<Backend> backend_;
  TimelineTable timelines_;

  std::mutex mutex_;
  std::vector<Member> members_;
  std::atomic<bool> has_closed_pools_{false};
};

}  // namespace streampool::engine
