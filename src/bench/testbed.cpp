#include "src/bench/testbed.hpp"

#include <future>

#include "src/backend/traits.hpp"
#include "src/bench/cuda_calls.hpp"

namespace streampool::bench {

Testbed::Testbed(const Device& device) : device_(device) { enter_thread(); }

std::span<const Queue> Testbed::queues(std::size_t count) {
  while (queues_.size() < count) queues_.emplace_back(device_);
  return std::span(queues_).first(count);
}

void Testbed::synchronize() const {
  for (const Queue& queue : queues_) queue.synchronize();
}

// NOLINTBEGIN(clang-analyzer-cplusplus.NewDeleteLeaks): the library owns what is registered.
benchmark::internal::Benchmark* Testbed::add_benchmark(
    const std::string& name, const std::function<void(benchmark::State&)>& run) const {
  const bool simulated = detail::traits_of(device_.backend()).is_simulated;
  return benchmark::RegisterBenchmark(name.c_str(), [simulated, run](benchmark::State& state) {
    run(state);
    if (simulated) state.SetLabel("simulated");
  });
}
// NOLINTEND(clang-analyzer-cplusplus.NewDeleteLeaks)

void Testbed::run_threads(std::size_t count, const std::function<void(std::size_t)>& work) const {
  std::vector<std::future<void>> threads;
  threads.reserve(count);
  for (std::size_t index = 0; index < count; ++index) {
    threads.push_back(std::async(std::launch::async, [this, &work, index] {
      enter_thread();
      work(index);
    }));
  }
  for (std::future<void>& thread : threads) thread.get();
}

// Makes the device's context current, as it is on the threads of a CUDA program.
void Testbed::enter_thread() const {
  if (device_.backend() != Backend::cuda) return;
  const auto set_current = DRIVER_FUNCTION(cuCtxSetCurrent, 4000);
  check(set_current(static_cast<CUcontext>(device_.native())), "cuCtxSetCurrent");
}

}  // namespace streampool::bench
