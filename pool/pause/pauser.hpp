#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <set>
#include <string_view>
#include <thread>

#include "pool/base/mutex.hpp"
#include "pool/pause/evacuation.hpp"

namespace streampool::engine {

/// Pauses and resumes one pool: it decides whether that may be, and finds the memory for it. Every
/// call is thread-safe. Its lock comes before all others of any pool.
class Pauser {
 public:
  /// Blocks until all work that may touch the pool is done, and finishes every fence so far.
  using AwaitWork = std::function<void()>;
  struct Callbacks {
    std::function<void()> before_pause;
    std::function<void()> after_resume;
  };

  /// `trim_pool` is the one by which its siblings know the pool.
  Pauser(AllocatorStack& stack, const TrimPool& trim_pool);
  Pauser(const Pauser&) = delete;
  Pauser& operator=(const Pauser&) = delete;
  ~Pauser();

  /// If it throws, the pool is running. Only where that is refused too is it paused instead.
  void pause(PauseMode mode, const AwaitWork& await_work);
  /// If it throws the pool is still paused, unless the callback threw.
  void resume(const AwaitWork& await_work);
  /// Runs `call` with pauses excluded. Throws if the pool is paused, or a capture is announced.
  void while_running(std::string_view action, const std::function<void()>& call);
  /// Gives how much went back: nothing while the contents are needed.
  std::size_t release_host_copy();
  /// For a dropped pool: forgets the vacant pages and the host copy that no live block needs.
  void shed();
  void set_callbacks(Callbacks callbacks);

  /// Throws if the pool is paused.
  void check_can_export() const;
  /// The same, and the pool cannot pause until `lifetime` has expired.
  void add_export(std::weak_ptr<const void> lifetime);

  // These take no lock.
  [[nodiscard]] bool is_paused() const { return core_.mapper().is_paused(); }
  [[nodiscard]] std::size_t paused_bytes() const { return core_.mapper().vacant_bytes(); }
  [[nodiscard]] std::size_t host_copy_bytes() const { return host_copy_.bytes(); }
  [[nodiscard]] bool blocks_to_shed() const { return host_copy_.blocks_to_release(); }

 private:
  /// Runs `call` under the lock, or throws if this thread is in a callback.
  void exclusively(const std::function<void()>& call) SP_EXCLUDES(mutex_);
  void notify(std::function<void()> Callbacks::*callback);
  void check_support(PauseMode mode) const;
  void check_no_capture(std::string_view action) const;
  void check_no_exports();
  void check_no_segments();

  void prepare(PauseMode mode, const AwaitWork& await_work) SP_REQUIRES(mutex_);
  void leave() SP_REQUIRES(mutex_);
  void reserve_host_copy(std::size_t bytes) SP_REQUIRES(mutex_);
  bool try_resume() SP_REQUIRES(mutex_);
  std::size_t trim_siblings(std::size_t margin);
  [[noreturn]] void reject_resume() const;
  std::size_t release_unneeded_copy() SP_REQUIRES(mutex_);

  AllocatorStack& stack_;
  CachingAllocator& core_;
  const TrimPool& trim_pool_;

  Mutex mutex_;
  /// The thread that has the lock.
  std::atomic<std::thread::id> holder_;
  HostCopy host_copy_;
  Evacuation evacuation_ SP_GUARDED_BY(mutex_);
  bool has_dropped_contents_ SP_GUARDED_BY(mutex_) = false;

  /// No other lock is taken under it.
  Mutex table_mutex_;
  std::shared_ptr<const Callbacks> callbacks_ SP_GUARDED_BY(table_mutex_);
  std::set<std::weak_ptr<const void>, std::owner_less<>> exports_ SP_GUARDED_BY(table_mutex_);
  /// The count of exports at which those of freed blocks are next swept out.
  std::size_t next_sweep_ SP_GUARDED_BY(table_mutex_) = 0;
};

}  // namespace streampool::engine
