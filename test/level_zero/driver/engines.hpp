// The threads that run the commands of immediate lists. Callers hold the state's mutex.
#pragma once

#include <cstdint>
#include <functional>

#include "test/level_zero/driver/state.hpp"

namespace streampool::test::ze {

void submit(List& list, Command command);

/// The commands of lost devices never run. It may release the mutex for a moment.
void drop_lost_work();

/// Lets the engines look for work again.
void wake_engines();

/// Releases the mutex until `is_done`, or for `timeout` nanoseconds at most.
ze_result_t wait_until(std::uint64_t timeout, const std::function<bool()>& is_done);
/// Waits for the commands that the list holds now.
ze_result_t drain(List& list, std::uint64_t timeout);

/// Whether a pending command names any of the range; with `device`, one of the same root device.
bool is_in_use(Range range, const Device* device = nullptr);

}  // namespace streampool::test::ze
