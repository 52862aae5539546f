#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <exception>
#include <set>

#include "backends/level_zero/loader.hpp"
#include "backends/level_zero/types.hpp"
#include "pool/base/log.hpp"

namespace streampool::level_zero {

/// Whether a context's work can still finish. Any list may wait for any other, so the loss of one
/// device ends them all. That is permanent: a device that is reset does not get its work back.
class Health {
 public:
  explicit Health(ze_context_handle_t context) : context_(context) {}

  /// The device has lists in the context.
  void watch(ze_device_handle_t device);

  [[nodiscard]] bool has_failed() const { return has_failed_; }
  /// Throws the first failure, if there was one.
  void check() const;
  /// Asks the driver first. Intel's does not report a loss in a query of an event.
  void query_status();
  /// For loops that poll: it asks only now and then.
  void query_status_if_due();
  /// Throws unless the call succeeded, and remembers a loss.
  void check(ze_result_t result, const char* call);

  /// For a step that work depends on, and whose failure cannot be reported. It is tried a few
  /// times. If it never succeeds, the result is false and the context has failed.
  template <typename Action>
  bool retry(const char* doing, Action action) noexcept {
    for (int tries = 1;; ++tries) {
      const bool should_log = tries == 1 && !has_failed_;
      try {
        action();
        return true;
      } catch (const std::exception& failure) {
        if (should_log) engine::log_failure(doing, failure);
        if (!may_try_again(failure, tries)) return false;
      }
    }
  }

  /// A list was left behind with work that may still run, so the context must stay too.
  void note_abandoned_list() { has_abandoned_list_ = true; }
  [[nodiscard]] bool has_abandoned_list() const { return has_abandoned_list_; }

 private:
  using Clock = std::chrono::steady_clock;

  void fail(const char* cause) noexcept;
  bool may_try_again(const std::exception& failure, int tries) noexcept;

  ze_context_handle_t context_;
  Mutex mutex_;
  std::set<ze_device_handle_t> devices_ SP_GUARDED_BY(mutex_);
  std::atomic<Clock::time_point> next_query_{};
  /// Written once, before `has_failed_`, and with no allocation that could fail.
  std::array<char, 256> cause_{};
  std::atomic<bool> has_failed_ = false;
  std::atomic<bool> has_abandoned_list_ = false;
};

/// False where the driver cannot tell.
bool is_lost(ze_device_handle_t device) noexcept;

}  // namespace streampool::level_zero
