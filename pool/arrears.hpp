#pragma once

#include <atomic>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>

#include "pool/log.hpp"

namespace streampool::engine {

/// The calls by which a device's pools give memory and addresses back. One that fails is owed, with
/// all that come after it, so a pool can keep its books as if none ever did. Thread-safe.
class Arrears {
 public:
  Arrears() = default;
  Arrears(const Arrears&) = delete;
  Arrears& operator=(const Arrears&) = delete;
  ~Arrears() {
    logging_failure(kDoing, [&] { settle(); });
  }

  /// `provider` is the device's own, since the call may outlive its pool.
  template <typename Provider, typename Held>
  void pay(Provider& provider, void (Provider::*give_back)(Held), Held held) noexcept {
    const auto call = [&provider, give_back, held] { (provider.*give_back)(held); };
    // With no memory to note the debt in, there is only trying again at once.
    for (int tries = 0; tries < kMaxTries; ++tries) {
      try {
        if (tries != 0) settle();
        if (!is_owing_) return call();
      } catch (const std::exception& failure) {
        log_failure(kDoing, failure);
      }
      try {
        owe(call);
        return;
      } catch (const std::exception& failure) {
        log_failure(kDoing, failure);
      }
    }
  }

  /// Makes the calls that are owed, or throws the first one's failure. It comes before all that
  /// takes from the driver, which could otherwise meet an old mapping or pass a limit.
  void settle() {
    if (is_owing_) retry();
  }

 private:
  static constexpr const char* kDoing = "giving memory back to the driver";
  /// A call that never succeeds is given up, or no pool of the device could grow again.
  static constexpr int kMaxTries = 16;

  void owe(std::function<void()> call);
  void retry();

  std::atomic<bool> is_owing_{false};
  std::mutex mutex_;
  std::deque<std::function<void()>> owed_;
  /// Of the first call that is owed.
  int tries_ = 0;
};

}  // namespace streampool::engine
