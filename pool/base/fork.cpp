#include "pool/base/fork.hpp"

#include <pthread.h>

namespace streampool::engine {

constinit std::uint32_t Origin::current_ = 1;

void note_fork_in_child() { ++Origin::current_; }

namespace {

// Early, so that a program's own handlers in the child run after this one.
[[gnu::constructor(101)]] void watch_forks() {
  pthread_atfork(nullptr, nullptr, note_fork_in_child);
}

}  // namespace
}  // namespace streampool::engine
