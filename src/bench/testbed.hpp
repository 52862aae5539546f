#pragma once

#include <benchmark/benchmark.h>

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "streampool/device.hpp"
#include "streampool/queue.hpp"

namespace streampool::bench {

/// The device and the queues that every allocator is measured on.
class Testbed {
 public:
  explicit Testbed(const Device& device);

  [[nodiscard]] const Device& device() const { return device_; }
  /// Valid until the next call.
  std::span<const Queue> queues(std::size_t count);
  void synchronize() const;

  /// Registers a benchmark. On sim its results are labelled "simulated".
  benchmark::internal::Benchmark* add_benchmark(
      const std::string& name, const std::function<void(benchmark::State&)>& run) const;

  /// Runs `work(index)` on `count` new threads at once, and passes on what they throw.
  void run_threads(std::size_t count, const std::function<void(std::size_t)>& work) const;

 private:
  void enter_thread() const;

  Device device_;
  std::vector<Queue> queues_;
};

}  // namespace streampool::bench
