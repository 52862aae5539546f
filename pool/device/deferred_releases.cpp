#include "pool/device/deferred_releases.hpp"

#include <utility>

#include "pool/base/scope_guard.hpp"

namespace streampool::engine {

void DeferredReleases::defer(std::function<void()> call) {
  const LockGuard lock(mutex_);
  deferred_.push_back(std::move(call));
  has_deferred_ = true;
}

void DeferredReleases::retry() {
  const LockGuard lock(mutex_);
  while (!deferred_.empty()) {
    const ScopeGuard trying([&] {
      assume_held(mutex_);
      if (++tries_ < kMaxTries) return;
      deferred_.pop_front();
      tries_ = 0;
    });
    deferred_.front()();
    tries_ = kMaxTries;
  }
  has_deferred_ = false;
}

}  // namespace streampool::engine
