// Thrust's sort and reduce in a loop, with their temporary memory from each allocator in turn.
// The command is in docs/integrations.md.
#include <benchmark/benchmark.h>
#include <thrust/execution_policy.h>
#include <thrust/reduce.h>
#include <thrust/sort.h>

#include <cstdio>
#include <numeric>
#include <rmm/cuda_stream.hpp>
#include <rmm/device_uvector.hpp>
#include <rmm/mr/cuda_memory_resource.hpp>
#include <rmm/mr/pool_memory_resource.hpp>
#include <rmm/mr/thrust_allocator_adaptor.hpp>
#include <vector>

#include "streampool/cuda_streams.h"
#include "streampool/streampool.hpp"
#include "streampool/thrust_allocator.hpp"

namespace {

bool is_wrong = false;

/// `count` is a power of two, so that the keys are a permutation of 0 to `count` - 1.
template <typename Policy>
void sort_and_reduce(benchmark::State& state, const Policy& policy, cudaStream_t stream) {
  const auto count = static_cast<unsigned>(state.range(0));
  const std::size_t size = count * sizeof(unsigned);
  std::vector<unsigned> on_host(count);
  for (unsigned index = 0; index < count; ++index) on_host[index] = index * 2654435761U % count;
  const unsigned sum = std::accumulate(on_host.begin(), on_host.end(), 0U);
  rmm::device_uvector<unsigned> input(count, stream);
  rmm::device_uvector<unsigned> keys(count, stream);
  RMM_CUDA_TRY(cudaMemcpyAsync(input.data(), on_host.data(), size, cudaMemcpyDefault, stream));

  const auto step = [&] {
    RMM_CUDA_TRY(cudaMemcpyAsync(keys.data(), input.data(), size, cudaMemcpyDefault, stream));
    thrust::sort(policy, keys.begin(), keys.end());
    is_wrong |= thrust::reduce(policy, keys.begin(), keys.end()) != sum;
  };
  step();  // Fills the pool.
  for (auto _ : state) step();

  RMM_CUDA_TRY(cudaMemcpy(on_host.data(), keys.data(), size, cudaMemcpyDefault));
  for (unsigned index = 0; index < count; ++index) is_wrong |= on_host[index] != index;
  if (is_wrong) state.SkipWithError("a result is wrong");
}

template <typename Policy>
void add(const char* name, Policy policy, cudaStream_t stream) {
  benchmark::RegisterBenchmark(name, sort_and_reduce<decltype(policy.on(stream))>,
                               policy.on(stream), stream)
      ->Arg(1 << 13)
      ->Arg(1 << 24)
      ->UseRealTime()
      ->Unit(benchmark::kMicrosecond);
}

}  // namespace

int main(int argc, char** argv) {
  using streampool::ThrustAllocator;
  benchmark::Initialize(&argc, argv);
  if (const auto cuda = backend_info(streampool::Backend::cuda); cuda.device_count == 0) {
    std::fprintf(stderr, "this benchmark needs a GPU: %s\n", cuda.detail.c_str());
    return 1;
  }
  const streampool::Device device(streampool::Backend::cuda);
  const rmm::cuda_stream raw(rmm::cuda_stream::flags::non_blocking);
  const rmm::cuda_stream promised(rmm::cuda_stream::flags::non_blocking);
  RMM_CUDA_TRY(static_cast<cudaError_t>(streampool_cuda_stream_promise(promised.value())));
  const rmm::mr::pool_memory_resource rmm_pool(rmm::mr::cuda_memory_resource(), 256 << 20);

  const auto& par = thrust::cuda::par;
  add("default", par, raw.value());
  add("rmm_pool", par(rmm::mr::thrust_allocator<char>(raw.value(), rmm_pool)), raw.value());
  add("streampool", par(ThrustAllocator(streampool::Pool(device), raw.value())), raw.value());
  add("streampool_promised", par(ThrustAllocator(streampool::Pool(device), promised.value())),
      promised.value());
  benchmark::RunSpecifiedBenchmarks();
  benchmark::ClearRegisteredBenchmarks();
  RMM_CUDA_TRY(static_cast<cudaError_t>(streampool_cuda_stream_withdraw(promised.value())));
  return is_wrong ? 1 : 0;
}
