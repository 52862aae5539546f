#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "pool/base/mutex.hpp"

namespace streampool::engine {

/// A spin lock that one thread, the bias owner, takes with plain loads and stores. A thread earns
/// the bias by taking the lock many times in a row. Any other thread revokes it with a system call,
/// so after each revocation it takes longer to earn.
class SP_CAPABILITY BiasedLock {
 public:
  void lock() noexcept SP_ACQUIRE() SP_NO_LOCK_ANALYSIS {
    if (!try_lock_biased()) [[unlikely]] {
      lock_unbiased();
    }
  }

  /// Fails unless this thread is the bias owner.
  bool try_lock_biased() noexcept SP_TRY_ACQUIRE(true) {
    LockWord* const word = biased_word_.load(std::memory_order_relaxed);
    if (word->load(std::memory_order_acquire) != this_thread()) [[unlikely]] {
      return false;
    }
    word->store(kLocked, std::memory_order_relaxed);
    // The processor's half of this barrier is paid for by the thread that revokes the bias.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (biased_word_.load(std::memory_order_relaxed) != word) [[unlikely]] {
      word->store(this_thread(), std::memory_order_release);
      return false;
    }
    held_word_ = word;
    return true;
  }

  void unlock() noexcept SP_RELEASE() {
    held_word_->store(this_thread(), std::memory_order_release);
  }

  /// For tests.
  [[nodiscard]] bool is_biased() const { return biased_word_.load() != &no_bias_; }

 private:
  using ThreadId = std::uintptr_t;
  /// kLocked while a thread holds the lock through it, and otherwise the last thread that did.
  using LockWord = std::atomic<ThreadId>;
  static constexpr ThreadId kLocked = 0;
  static constexpr ThreadId kNobody = 1;
  static constexpr std::size_t kMaxOwners = 8;
  static constexpr std::uint32_t kFirstStreak = 64;

  /// One load, where a `thread_local` in a shared library would be a call.
  static ThreadId this_thread() { return reinterpret_cast<ThreadId>(__builtin_thread_pointer()); }

  void lock_unbiased() noexcept;
  void revoke_bias() noexcept;
  void bias_to_this_thread() noexcept;

  static constinit inline LockWord no_bias_{kLocked};

  /// An owner keeps its word for good: it may sleep for any time between reading the word and
  /// writing it, and must then disturb no later owner.
  std::array<LockWord, kMaxOwners> owner_words_{};
  std::array<ThreadId, kMaxOwners> owners_{};
  std::atomic<LockWord*> biased_word_{&no_bias_};
  LockWord* held_word_ = nullptr;
  LockWord common_word_{kNobody};
  std::uint32_t streak_ = 0;
  std::uint32_t streak_to_earn_ = kFirstStreak;
};

/// The same for a section that may block. Threads that wait for it sleep, though one that revokes
/// the bias wakes now and then to look.
class SP_CAPABILITY BiasedMutex {
 public:
  void lock() SP_ACQUIRE() SP_NO_LOCK_ANALYSIS {
    if (bias_.try_lock_biased()) return;
    mutex_.lock();
    bias_.lock();
    holds_mutex_ = true;
  }

  void unlock() SP_RELEASE() SP_NO_LOCK_ANALYSIS {
    if (!holds_mutex_) return bias_.unlock();
    holds_mutex_ = false;
    bias_.unlock();
    mutex_.unlock();
  }

 private:
  BiasedLock bias_;
  bool holds_mutex_ = false;
  Mutex mutex_;
};

}  // namespace streampool::engine
