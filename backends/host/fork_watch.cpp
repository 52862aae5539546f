#include "backends/host/fork_watch.hpp"

#include <pthread.h>

#include <vector>

#include "backends/host/types.hpp"

namespace streampool::host {
namespace {

using Watcher = ForkWatch::Watcher;

constinit Mutex watching;
/// Never destroyed: a program may fork during exit.
constinit std::vector<Watcher*>* watchers SP_GUARDED_BY(watching) = nullptr;

void tell_all(void (Watcher::*event)() noexcept) SP_REQUIRES(watching) {
  if (watchers == nullptr) return;
  for (Watcher* const watcher : *watchers) (watcher->*event)();
}

void before_fork() SP_ACQUIRE(watching) {
  watching.lock();
  tell_all(&Watcher::before_fork);
}

void after_fork_in_parent() SP_RELEASE(watching) {
  tell_all(&Watcher::after_fork_in_parent);
  watching.unlock();
}

void after_fork_in_child() SP_RELEASE(watching) {
  tell_all(&Watcher::after_fork_in_child);
  watching.unlock();
}

// Registered early, so that these run closest to the fork, inside the program's own handlers.
[[gnu::constructor(101)]] void watch_forks() {
  pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

}  // namespace

ForkWatch::ForkWatch(Watcher& watcher) : watcher_(watcher) {
  const LockGuard lock(watching);
  if (watchers == nullptr) watchers = new std::vector<Watcher*>;
  watchers->push_back(&watcher_);
}

ForkWatch::~ForkWatch() {
  const LockGuard lock(watching);
  std::erase(*watchers, &watcher_);
}

}  // namespace streampool::host
