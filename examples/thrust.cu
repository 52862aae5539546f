// Thrust's vectors and its temporary memory come from a pool, so a loop makes no cudaMalloc.
#include <thrust/device_vector.h>
#include <thrust/execution_policy.h>
#include <thrust/reduce.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>

#include <cstdio>
#include <streampool/streampool.hpp>
#include <streampool/thrust_allocator.hpp>

using namespace streampool;

int main() {
  if (const BackendInfo cuda = backend_info(Backend::cuda); cuda.device_count == 0) {
    std::printf("no GPU: %s\n", cuda.detail.c_str());
    return 77;
  }
  const Device device(Backend::cuda);
  const Queue queue(device);
  const auto stream = static_cast<cudaStream_t>(queue.native());

  for (int count = 1000; count <= 40'000; count += 1000) {
    // [quote]
    const Pool pool = device.default_pool();
    const ThrustVectorAllocator<int> allocator(pool, stream);
    thrust::device_vector<int, ThrustVectorAllocator<int>> keys(count, allocator);

    const auto policy = thrust::cuda::par_nosync(ThrustAllocator(pool, stream)).on(stream);
    thrust::sequence(policy, keys.begin(), keys.end(), count, -1);
    thrust::sort(policy, keys.begin(), keys.end());
    const int sum = thrust::reduce(policy, keys.begin(), keys.end());
    // [end quote]

    if (sum != count / 2 * (count + 1) || keys.front() != 1 || keys.back() != count) {
      std::fprintf(stderr, "the result for %d keys is wrong\n", count);
      return 1;
    }
  }
  const PoolStats stats = device.default_pool().stats();
  std::printf("%lu allocations took %lu driver calls\n", stats.allocations, stats.driver_calls);
}
