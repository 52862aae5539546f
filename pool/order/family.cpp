#include "pool/order/family.hpp"

#include <pthread.h>

namespace streampool::engine {
namespace {

constinit std::atomic<bool> has_any_been_made{false};

// Early, so that a program's own handlers in the child run after this one.
[[gnu::constructor(101)]] void watch_forks() {
  pthread_atfork(nullptr, nullptr, Family::note_fork_in_child);
}

}  // namespace

Family::Family() { has_any_been_made = true; }

void Family::note_fork_in_child() {
  warm_path_blockers_ = has_any_been_made ? kSomeAreInherited : 0;
}

}  // namespace streampool::engine
