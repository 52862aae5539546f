// The driver's side of fault.hpp. Callers hold the state's mutex.
#pragma once

#include "test/level_zero/driver/state.hpp"

namespace streampool::test::ze {

/// Refuses the call if it is to fail.
void strike(const char* function);

inline bool is_lost(const Device& device) { return state().lost_roots[device.root]; }

}  // namespace streampool::test::ze
