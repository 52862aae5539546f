#include "test/level_zero/driver/entry.hpp"

namespace streampool::test::ze {
namespace {

struct Callers {
  std::mutex mutex;
  std::set<const void*> handles;
};

Callers& callers() {
  static auto* const result = new Callers;
  return *result;
}

}  // namespace

SoleCaller::SoleCaller(const void* handle) : handle_(handle) {
  const std::scoped_lock lock(callers().mutex);
  require(callers().handles.insert(handle).second,
          "two threads call with the same list or event pool at once");
}

SoleCaller::~SoleCaller() {
  const std::scoped_lock lock(callers().mutex);
  callers().handles.erase(handle_);
}

}  // namespace streampool::test::ze
