#include "src/trace/driver_cost.hpp"

#include <fmt/core.h>

#include "src/trace/simulation.hpp"

namespace streampool::trace {

DriverCost driver_cost(const Pool& pool) {
  return {pool.stats().driver_calls, estimated_driver_time(pool.device())};
}

std::string format_estimate(std::chrono::nanoseconds time) {
  const double milliseconds = to_ms(time);
  const bool is_long = milliseconds >= 999.5;
  const double amount = is_long ? milliseconds / 1000 : milliseconds;
  int decimals = 2;
  if (amount >= 9.995) decimals = 1;
  if (amount >= 99.95 || amount == 0) decimals = 0;
  return fmt::format("{:.{}f} {}", amount, decimals, is_long ? "s" : "ms");
}

}  // namespace streampool::trace
