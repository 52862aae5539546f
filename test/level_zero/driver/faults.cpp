#include "test/level_zero/driver/faults.hpp"

#include <string_view>

#include "test/level_zero/driver/engines.hpp"
#include "test/level_zero/fault.hpp"

namespace streampool::test::ze {
namespace {

Fault planned;
const char* struck = nullptr;

bool is_due(std::string_view function) {
  if (planned.result == ZE_RESULT_SUCCESS || planned.times == 0) return false;
  if (planned.function != nullptr && function != planned.function) return false;
  if (planned.after == 0) return true;
  --planned.after;
  return false;
}

}  // namespace

void strike(const char* function) {
  const bool loses = planned.result == ZE_RESULT_ERROR_DEVICE_LOST;
  if (loses && is_release(function)) return;
  const bool has_lost = loses && struck != nullptr;
  if (!has_lost && !is_due(function)) return;
  const ze_result_t result = planned.result;
  if (struck == nullptr) struck = function;
  if (loses) {
    state().lost_roots.set();
    drop_lost_work();
  } else {
    --planned.times;
  }
  refuse(result, "the test asked for a fault");
}

extern "C" [[gnu::visibility("default")]] void ze_test_driver_set_fault(const Fault* fault) {
  const std::scoped_lock lock(state().mutex);
  planned = *fault;
  struck = nullptr;
  state().lost_roots.reset();
}

extern "C" [[gnu::visibility("default")]] const char* ze_test_driver_struck_function() {
  const std::scoped_lock lock(state().mutex);
  return struck;
}

extern "C" [[gnu::visibility("default")]] void ze_test_driver_hang_device(std::size_t root) {
  const std::scoped_lock lock(state().mutex);
  state().lost_roots.set(root);
  drop_lost_work();
}

}  // namespace streampool::test::ze
