// What a miss costs on the simulated device, in a pool of very many holes or behind a stalled
// queue.
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <exception>
#include <memory>
#include <vector>

#include "backends/sim/sim_backend.hpp"
#include "pool/pool.hpp"

namespace streampool::engine {
namespace {

using Clock = std::chrono::steady_clock;

double microseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

double median(std::vector<double> times) {
  std::ranges::sort(times);
  return times.at(times.size() / 2);
}

struct Testbed {
  Family family;
  Device device{std::make_unique<sim::Device>(), family};
  sim::Queues& queues = static_cast<sim::Device&>(device.backend()).queues();
  Timeline& queue = device.timelines().promise(queues.create_queue());
  Pool pool{{.device = device}, {}};
};

double large_miss(std::size_t hole_count) {
  Testbed bed;
  std::vector<Address> blocks(2 * hole_count);
  for (Address& block : blocks) block = bed.pool.allocate(40 * kKiB, kMinAlignment, bed.queue);
  for (std::size_t index = 0; index < blocks.size(); index += 2) {
    bed.pool.deallocate(blocks[index], bed.queue);
  }
  std::vector<double> times(21);
  for (double& time : times) {
    const Clock::time_point start = Clock::now();
    bed.pool.allocate(64 * kMiB, kMinAlignment, bed.queue);
    time = microseconds_since(start);
  }
  return median(times);
}

/// Each block is also used by a stalled queue, so none comes back.
double stalled_pair(std::size_t earlier_pairs) {
  constexpr std::size_t kPairs = 2048;
  Testbed bed;
  const QueueHandle handle = bed.queues.create_queue();
  Timeline& stalled = bed.device.timelines().promise(handle);
  bed.queues.submit_gate(handle, [] { return false; });
  bed.queues.submit_gate(bed.queue.queue(), [] { return false; });
  const auto run = [&](std::size_t pairs) {
    for (; pairs != 0; --pairs) {
      const Address block = bed.pool.allocate(4 * kKiB, kMinAlignment, bed.queue);
      bed.pool.record_use(block, stalled);
      bed.pool.deallocate(block, bed.queue);
    }
  };
  run(earlier_pairs);
  std::vector<double> times(9);
  for (double& time : times) {
    const Clock::time_point start = Clock::now();
    run(kPairs);
    time = microseconds_since(start) / kPairs;
  }
  return median(times);
}

}  // namespace
}  // namespace streampool::engine

int main() {
  try {
    for (const std::size_t count : {5'000U, 50'000U, 500'000U}) {
      fmt::print("{:>7} holes: a large miss takes {:.1f} us (simulated)\n", count,
                 streampool::engine::large_miss(count));
      fmt::print("{:>7} pending frees: a 4 KiB pair takes {:.1f} us (simulated)\n", count,
                 streampool::engine::stalled_pair(count));
    }
    return 0;
  } catch (const std::exception& error) {
    (void)std::fprintf(stderr, "misses: %s\n", error.what());
    return 1;
  }
}
