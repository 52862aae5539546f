#pragma once

namespace streampool::host {

/// While it lasts, its watcher is called at each fork(), on the thread that forks.
class ForkWatch {
 public:
  class Watcher {
   public:
    virtual void before_fork() noexcept = 0;
    /// Also after a fork that has failed.
    virtual void after_fork_in_parent() noexcept = 0;
    virtual void after_fork_in_child() noexcept = 0;

   protected:
    ~Watcher() = default;
  };

  explicit ForkWatch(Watcher& watcher);
  ForkWatch(const ForkWatch&) = delete;
  ForkWatch& operator=(const ForkWatch&) = delete;
  ~ForkWatch();

 private:
  Watcher& watcher_;
};

}  // namespace streampool::host
