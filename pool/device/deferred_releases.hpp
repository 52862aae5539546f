#pragma once

#include <atomic>
#include <deque>
#include <exception>
#include <functional>

#include "pool/base/log.hpp"
#include "pool/base/mutex.hpp"

namespace streampool::engine {

/// The calls by which a device's pools give memory and addresses back. One that fails is deferred,
/// with all that follow it, so a pool can count the memory as released either way. Thread-safe.
class DeferredReleases {
 public:
  DeferredReleases() = default;
  DeferredReleases(const DeferredReleases&) = delete;
  DeferredReleases& operator=(const DeferredReleases&) = delete;
  ~DeferredReleases() {
    logging_failure(kDoing, [&] { flush(); });
  }

  /// `provider` is the device's own, since the call may outlive its pool.
  template <typename Provider, typename Held>
  void release(Provider& provider, void (Provider::*give_back)(Held), Held held) noexcept {
    const auto call = [&provider, give_back, held] { (provider.*give_back)(held); };
    // With no memory to keep the call in, there is only trying again at once.
    for (int tries = 0; tries < kMaxTries; ++tries) {
      try {
        if (tries != 0) flush();
        if (!has_deferred_) return call();
      } catch (const std::exception& failure) {
        log_failure(kDoing, failure);
      }
      try {
        defer(call);
        return;
      } catch (const std::exception& failure) {
        log_failure(kDoing, failure);
      }
    }
  }

  /// Makes the deferred calls, or throws the first one's failure. It comes before all that
  /// takes from the driver, which could otherwise meet an old mapping or pass a limit.
  void flush() {
    if (has_deferred_) retry();
  }

 private:
  static constexpr const char* kDoing = "giving memory back to the driver";
  /// A call that never succeeds is given up, or no pool of the device could grow again.
  static constexpr int kMaxTries = 16;

  void defer(std::function<void()> call);
  void retry();

  std::atomic<bool> has_deferred_{false};
  Mutex mutex_;
  std::deque<std::function<void()>> deferred_ SP_GUARDED_BY(mutex_);
  /// Of the first deferred call.
  int tries_ SP_GUARDED_BY(mutex_) = 0;
};

}  // namespace streampool::engine
