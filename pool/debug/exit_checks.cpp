#include "pool/debug/exit_checks.hpp"

#include <cstdlib>
#include <exception>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "pool/base/fork.hpp"
#include "pool/base/log.hpp"
#include "pool/debug/debugger.hpp"

namespace streampool::engine {
namespace {

struct Checked {
  Debugger* debugger = nullptr;
  Backend* backend = nullptr;
};

struct Registry {
  std::mutex mutex;
  std::vector<Checked> pools;
  std::set<std::string> device_names;
};

template <typename Visit>
void for_each_pool(Visit visit) {
  // A forked child has its own: its parent's blocks are no leaks of the child's.
  auto& known = one_per_process<Registry>();
  const std::lock_guard lock(known.mutex);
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
    if (pool.backend != nullptr && has_driver(*pool.backend)) pool.debugger->check_all();
  });
}

// Unlike an exit handler, this comes after the destructors of static objects that are older than
// the pool, and may own blocks. It needs no driver.
[[gnu::destructor]] void report_leaks() {
  for_each_pool([](Checked pool) { pool.debugger->report_leaks("at exit"); });
}

}  // namespace

void add_exit_checks(Debugger& debugger, Backend* backend) {
  auto& known = one_per_process<Registry>();
  const std::lock_guard lock(known.mutex);
  // Once more for each device, so as to run before its driver's own handlers.
  if (backend != nullptr && known.device_names.insert(backend->name()).second) {
    (void)std::atexit(check_memory);
  }
  known.pools.push_back({&debugger, backend});
}

void remove_exit_checks(Debugger& debugger) noexcept {
  auto& known = one_per_process<Registry>();
  const std::lock_guard lock(known.mutex);
  std::erase_if(known.pools, [&](Checked pool) { return pool.debugger == &debugger; });
}

}  // namespace streampool::engine
