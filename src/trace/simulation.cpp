#include "src/trace/simulation.hpp"

#include "backends/sim/sim_backend.hpp"
#include "src/base/access.hpp"
#include "src/runtime/device_registry.hpp"
#include "src/trace/replay_pool.hpp"
#include "streampool/error.hpp"

namespace streampool::trace {
namespace {

constexpr std::size_t kUsualMemory = sim::Hardware{}.memory_bytes;
/// It holds the largest block that a pool gives, and bounds the time that a wild trace can take.
constexpr std::size_t kMostMemory = 1024 * kUsualMemory;

}  // namespace

Device make_simulated_device(std::size_t memory_bytes) {
  return detail::Access::handle<Device>(detail::make_simulated_device(memory_bytes));
}

std::chrono::nanoseconds estimated_driver_time(const Device& device) {
  auto* const simulated = dynamic_cast<sim::Device*>(&detail::Access::state(device)->backend());
  return simulated != nullptr ? simulated->memory().estimated_driver_time()
                              : std::chrono::nanoseconds();
}

std::vector<std::size_t> memory_sizes_for(const Trace& trace, std::optional<std::size_t> chosen) {
  if (chosen) return {*chosen};
  // A pool places blocks otherwise on a device that is nearly full.
  const std::size_t wanted = trace.peak_live_bytes + (trace.peak_live_bytes / 4);
  std::vector<std::size_t> sizes;
  for (std::size_t size = kUsualMemory; size <= kMostMemory; size *= 2) {
    if (size >= wanted || size == kMostMemory) sizes.push_back(size);
  }
  return sizes;
}

void play_on_fitting_device(Trace& trace, std::optional<std::size_t> chosen_memory,
                            std::string_view conf, const std::function<void(const Pool&)>& play) {
  const std::vector<std::size_t> sizes = memory_sizes_for(trace, chosen_memory);
  for (const std::size_t size : sizes) {
    std::optional<Pool> pool;
    try {
      pool = make_replay_pool(trace, make_simulated_device(size), conf);
      return play(*pool);
    } catch (const OutOfMemory&) {
      if (size == sizes.back() || (pool && pool->limit() <= size)) throw;
    }
  }
}

}  // namespace streampool::trace
