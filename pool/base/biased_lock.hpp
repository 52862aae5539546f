#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace streampool::engine {

/// A spin lock that one thread, its favourite, takes with plain loads and stores. A thread becomes
/// that by taking the lock many times in a row. Any other pays a system call to end the favour, so
/// each time it takes longer to earn again.
class BiasedLock {
 public:
  void lock() noexcept {
    if (!try_lock_biased()) [[unlikely]] {
      lock_as_any_thread();
    }
  }

  bool try_lock_biased() noexcept {
    Door* const door = favourite_.load(std::memory_order_relaxed);
    if (door->load(std::memory_order_acquire) != this_thread()) [[unlikely]] {
      return false;
    }
    door->store(kShut, std::memory_order_relaxed);
    // The processor's half of this fence is paid for by the thread that ends the favour.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (favourite_.load(std::memory_order_relaxed) != door) [[unlikely]] {
      door->store(this_thread(), std::memory_order_release);
      return false;
    }
    entered_by_ = door;
    return true;
  }

  void unlock() noexcept { entered_by_->store(this_thread(), std::memory_order_release); }

  /// For tests.
  [[nodiscard]] bool is_biased() const { return favourite_.load() != &never_open_; }

 private:
  using ThreadId = std::uintptr_t;
  /// Shut while a thread is in by it, and otherwise the last thread that was.
  using Door = std::atomic<ThreadId>;
  static constexpr ThreadId kShut = 0;
  static constexpr ThreadId kNobody = 1;
  static constexpr std::size_t kOwnDoors = 8;
  static constexpr std::uint32_t kFirstStreak = 64;

  /// One load, where a `thread_local` in a shared library would be a call.
  static ThreadId this_thread() { return reinterpret_cast<ThreadId>(__builtin_thread_pointer()); }

  void lock_as_any_thread() noexcept;
  void end_favour() noexcept;
  void favour_this_thread() noexcept;

  static constinit inline Door never_open_{kShut};

  /// A door is one thread's for good: a favourite may sleep for any time between seeing its door
  /// and shutting it, and must then disturb no later favourite.
  std::array<Door, kOwnDoors> own_doors_{};
  std::array<ThreadId, kOwnDoors> owners_{};
  std::atomic<Door*> favourite_{&never_open_};
  Door* entered_by_ = nullptr;
  Door common_door_{kNobody};
  std::uint32_t streak_ = 0;
  std::uint32_t streak_to_earn_ = kFirstStreak;
};

}  // namespace streampool::engine
