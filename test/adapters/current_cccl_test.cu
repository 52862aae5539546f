// Current CCCL and RMM, from nvcc.
#include <thrust/device_vector.h>

#include <chrono>
#include <rmm/device_uvector.hpp>
#include <rmm/mr/per_device_resource.hpp>
#include <thread>
#include <vector>

#include "streampool/memory.hpp"
#include "streampool/rmm_resource.hpp"
#include "test/adapters/stream_cases.hpp"

namespace streampool::test {
namespace {

using testing::Each;

using AnyResource = ::cuda::mr::any_resource<::cuda::mr::device_accessible>;
using Vector = thrust::device_vector<int, ThrustVectorAllocator<int>>;

constexpr std::size_t kCount = 100'000;

std::vector<int> read(const int* values, std::size_t count, const Queue& queue) {
  std::vector<int> copy(count);
  queue.copy(copy.data(), values, count * sizeof(int));
  queue.synchronize();
  return copy;
}

void delay(const Queue& queue) {
  queue.submit([] { std::this_thread::sleep_for(std::chrono::milliseconds(100)); });
}

TEST_P(OnStreams, TheResourceKeepsStreamOrderUnderTheCurrentNames) {
  AnyResource erased = CudaResource(Pool(device()));
  expect_stream_order(
      device(), [&](cudaStream_t stream) { return erased.allocate(stream, 100, 256); },
      [&](cudaStream_t stream, void* block) { erased.deallocate(stream, block, 100, 256); });
}

TEST_P(OnStreams, RmmKeepsThePoolAliveAndGetsItsOwnFailures) {
  const rmm::cuda_device_id id(0);
  rmm::mr::set_per_device_resource(id, RmmResource(Pool(device(), "limit=2M")));
  rmm::device_async_resource_ref resource = rmm::mr::get_per_device_resource_ref(id);
  resource.deallocate_sync(resource.allocate_sync(kMebibyte, 256), kMebibyte, 256);
  EXPECT_THAT([&] { (void)resource.allocate(cudaStreamLegacy, kGibibyte, 256); },
              testing::ThrowsMessage<rmm::out_of_memory>(testing::HasSubstr("limit")));
  EXPECT_THROW((void)resource.allocate(cudaStreamLegacy, 1, 4 * kMebibyte), rmm::bad_alloc);
  rmm::mr::reset_per_device_resource(id);
}

using OnGpu = OnBackend;

TEST_P(OnGpu, RmmVectorsComeFromTheCurrentResource) {
  const Pool pool(device());
  const Queue queue(device());
  const ::cuda::stream_ref stream(stream_of(queue));
  for (const AnyResource& resource :
       {AnyResource(CudaResource(pool)), AnyResource(RmmResource(pool))}) {
    rmm::mr::set_current_device_resource(resource);
    for (int round = 1; round <= 20; ++round) {
      rmm::device_uvector<int> values(round * kCount, stream);
      queue.fill(values.data(), round, values.size());
      values.resize(2 * values.size(), stream);
      rmm::device_uvector<int> copy(values, stream);
      copy.resize(round * kCount, stream);
      EXPECT_EQ(pool.stats().requested_bytes, 4 * round * kCount * sizeof(int));
      ASSERT_THAT(read(copy.data(), copy.size(), queue), Each(round));
    }
  }
  rmm::mr::reset_current_device_resource();
  EXPECT_EQ(pool.stats().allocated_bytes, 0U);
}

TEST_P(OnGpu, ANewVectorIsNotOverwrittenByTheLastOnesWork) {
  const Pool pool(device());
  const Queue queue(device());
  for (const auto& allocator :
       {ThrustVectorAllocator<int>(pool, stream_of(queue)), ThrustVectorAllocator<int>(pool)}) {
    {
      Vector last(kCount, 0, allocator);
      delay(queue);
      queue.fill(last.data().get(), 1, kCount);
    }
    Vector next(kCount, 2, allocator);
    EXPECT_THAT(read(next.data().get(), kCount, queue), Each(2));
  }
  EXPECT_EQ(pool.stats().allocated_bytes, 0U);
}

TEST_P(OnGpu, VectorsGrowCopyMoveAndSwap) {
  const Pool pool(device());
  const Queue queue(device());
  const auto pool_of = [](Vector& vector) { return *pointer_info(vector.data().get())->pool; };
  {
    Vector own(10, 3, ThrustVectorAllocator<int>(pool, stream_of(queue)));
    own.resize(kCount, 3);
    Vector plain(10, 4);
    plain = own;
    EXPECT_TRUE(pool_of(plain) == device().default_pool());
    EXPECT_THAT(read(plain.data().get(), kCount, queue), Each(3));
    plain.swap(own);
    EXPECT_TRUE(pool_of(plain) == pool);
    own = std::move(plain);
    own.assign(4 * kCount, 5);
    EXPECT_THAT(read(own.data().get(), 4 * kCount, queue), Each(5));
  }
  EXPECT_EQ(pool.stats().allocated_bytes + device().default_pool().stats().allocated_bytes, 0U);
}

INSTANTIATE_TEST_SUITE_P(, OnGpu, testing::Values(Backend::cuda), OnBackend::name);

}  // namespace
}  // namespace streampool::test
