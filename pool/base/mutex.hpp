// Locks that clang's -Wthread-safety can follow. The standard library's carry no annotations.
#pragma once

#include <mutex>
#include <shared_mutex>

#ifdef __clang__
#define SP_LOCK_ANNOTATION(annotation) __attribute__((annotation))
#else
#define SP_LOCK_ANNOTATION(annotation)
#endif

#define SP_CAPABILITY SP_LOCK_ANNOTATION(capability("mutex"))
#define SP_SCOPED_CAPABILITY SP_LOCK_ANNOTATION(scoped_lockable)
#define SP_GUARDED_BY(lock) SP_LOCK_ANNOTATION(guarded_by(lock))
#define SP_REQUIRES(...) SP_LOCK_ANNOTATION(requires_capability(__VA_ARGS__))
#define SP_REQUIRES_SHARED(...) SP_LOCK_ANNOTATION(requires_shared_capability(__VA_ARGS__))
#define SP_EXCLUDES(...) SP_LOCK_ANNOTATION(locks_excluded(__VA_ARGS__))
#define SP_ACQUIRE(...) SP_LOCK_ANNOTATION(acquire_capability(__VA_ARGS__))
#define SP_ACQUIRE_SHARED(...) SP_LOCK_ANNOTATION(acquire_shared_capability(__VA_ARGS__))
#define SP_TRY_ACQUIRE(...) SP_LOCK_ANNOTATION(try_acquire_capability(__VA_ARGS__))
#define SP_RELEASE(...) SP_LOCK_ANNOTATION(release_capability(__VA_ARGS__))
#define SP_NO_LOCK_ANALYSIS SP_LOCK_ANNOTATION(no_thread_safety_analysis)

namespace streampool::engine {

class SP_CAPABILITY Mutex {
 public:
  void lock() SP_ACQUIRE() { mutex_.lock(); }
  void unlock() SP_RELEASE() { mutex_.unlock(); }

 private:
  std::mutex mutex_;
};

class SP_CAPABILITY SharedMutex : public std::shared_mutex {};

/// Holds a lock to the end of the scope, except between `unlock` and `lock`.
template <typename Lock>
class SP_SCOPED_CAPABILITY LockGuard {
 public:
  explicit LockGuard(Lock& lock) SP_ACQUIRE(lock) : lock_(lock) {}
  ~LockGuard() SP_RELEASE() = default;

  void lock() SP_ACQUIRE() { lock_.lock(); }
  void unlock() SP_RELEASE() { lock_.unlock(); }

 private:
  std::unique_lock<Lock> lock_;
};

class SP_SCOPED_CAPABILITY ReaderGuard {
 public:
  explicit ReaderGuard(SharedMutex& mutex) SP_ACQUIRE_SHARED(mutex) : lock_(mutex) {}
  ~ReaderGuard() SP_RELEASE() = default;

 private:
  std::shared_lock<SharedMutex> lock_;
};

/// For a lambda that runs under `lock`. The analysis starts each lambda with no lock held.
template <typename Lock>
void assume_held([[maybe_unused]] const Lock& lock) SP_LOCK_ANNOTATION(assert_capability(lock)) {}

}  // namespace streampool::engine
