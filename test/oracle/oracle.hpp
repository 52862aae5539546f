#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "test/oracle/bytes.hpp"
#include "test/oracle/contents.hpp"
#include "test/oracle/faults.hpp"
#include "test/oracle/order.hpp"

namespace streampool::oracle {

/// What one family of simulated devices has been told. It knows nothing of the engine.
class Oracle {
 public:
  /// Runs `look`, alone and free of faults. A Finding is kept, since the library may be below.
  template <typename Look>
  void consult(Look look) {
    const Running running = Running::oracle();
    const std::lock_guard lock(mutex_);
    try {
      look();
    } catch (const Finding& finding) {
      report(finding.what());
    }
  }

  void report(const std::string& finding) {
    const std::lock_guard lock(mutex_);
    if (!has_finding_.exchange(true)) finding_ = finding;
  }
  [[nodiscard]] bool has_finding() const { return has_finding_; }
  /// The first.
  std::string finding() {
    const std::lock_guard lock(mutex_);
    return finding_;
  }

  // Only within `consult`.
  Order order;
  Bytes bytes{order};
  Contents contents{bytes};
  std::map<engine::PageHandle, Address> pages;
  std::size_t reservation_count = 0;

  /// From then on every driver call fails.
  std::atomic<bool> is_device_lost{false};
  /// After a fault, the pool may have had to make do with any event.
  std::atomic<bool> has_seen_fault{false};
  /// Whether driver calls now and then let another thread run.
  std::atomic<bool> is_yielding{false};

 private:
  std::recursive_mutex mutex_;
  std::atomic<bool> has_finding_{false};
  std::string finding_;
};

/// What the program has asked of the library, on this thread.
struct Intent {
  static Intent& of_this_thread() {
    static constinit thread_local Intent intent;
    return intent;
  }

  /// New pages are this pool's, and it may not hold more than `limit`.
  std::size_t pool = 0;
  std::size_t limit = 0;
  std::size_t overflow = 0;
  /// The queue that allocates, if one does.
  engine::QueueHandle allocator{};
  Framework framework = 0;
  bool may_wait = true;
  bool is_freeing = false;
  /// Or resuming, or bringing blocks home.
  bool is_pausing = false;
  std::size_t driver_calls = 0;
};

}  // namespace streampool::oracle
