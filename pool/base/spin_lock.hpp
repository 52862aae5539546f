#pragma once

#include <atomic>

#include "pool/base/mutex.hpp"

namespace streampool::engine {

/// Paces a thread that waits for another to leave a short section.
class Backoff {
 public:
  void pause() noexcept;

 private:
  unsigned round_ = 0;
};

/// For sections of tens of nanoseconds. It costs one atomic instruction where a mutex costs two.
class SP_CAPABILITY SpinLock {
 public:
  void lock() noexcept SP_ACQUIRE() {
    if (held_.exchange(true, std::memory_order_acquire)) [[unlikely]] {
      lock_contended();
    }
  }

  void unlock() noexcept SP_RELEASE() { held_.store(false, std::memory_order_release); }

 private:
  [[gnu::cold]] void lock_contended() noexcept;

  std::atomic<bool> held_{false};
};

}  // namespace streampool::engine
