#include "pool/debug/exit_checks.hpp"
#include "pool/base/mutex.hpp"

#include <cstdlib>
#include <exception>
#include <set>
#include <string>
#include <vector>

#include "pool/base/fork.hpp"
#include "pool/base/log.hpp"

namespace streampool::engine {
namespace {

struct Checked {
  CheckedAtExit* checks = nullptr;
  Backend* backend = nullptr;
};

struct Registry {
  Mutex mutex;
  std::vector<Checked> pools SP_GUARDED_BY(mutex);
  std::set<std::string> device_names SP_GUARDED_BY(mutex);
};

template <typename Visit>
void for_each_pool(Visit visit) {
  // A forked child has its own: its parent's blocks are no leaks of the child's.
  auto& known = one_per_process<Registry>();
  const LockGuard lock(known.mutex);
  for (const Checked pool : known.pools) {
    logging_failure("checking a pool at exit", [&] { visit(pool); });
  }
}

bool has_driver(Backend& backend) {
  try {
    backend.memory().info();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

void check_memory() {
  for_each_pool([](Checked pool) {
    if (pool.backend != nullptr && has_driver(*pool.backend)) pool.checks->check_all();
  });
}

// Unlike an exit handler, this comes after the destructors of static objects that are older than
// the pool, and may own blocks. It needs no driver.
[[gnu::destructor]] void report_leaks() {
  for_each_pool([](Checked pool) { pool.checks->report_leaks("at exit"); });
}

}  // namespace

void add_exit_checks(CheckedAtExit& pool, Backend* backend) {
  auto& known = one_per_process<Registry>();
  const LockGuard lock(known.mutex);
  // Once more for each device, so as to run before its driver's own handlers.
  if (backend != nullptr && known.device_names.insert(backend->name()).second) {
    (void)std::atexit(check_memory);
  }
  known.pools.push_back({&pool, backend});
}

void remove_exit_checks(CheckedAtExit& pool) noexcept {
  auto& known = one_per_process<Registry>();
  const LockGuard lock(known.mutex);
  std::erase_if(known.pools, [&](Checked known_pool) { return known_pool.checks == &pool; });
}

}  // namespace streampool::engine
