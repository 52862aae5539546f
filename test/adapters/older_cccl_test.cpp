// CCCL 3.0, from a host compiler.
#include "test/adapters/stream_cases.hpp"

namespace streampool::test {
namespace {

TEST_P(OnStreams, TheResourceKeepsStreamOrderUnderTheOlderNames) {
  CudaResource resource{Pool(device())};
  ::cuda::mr::async_resource_ref<::cuda::mr::device_accessible> erased(resource);
  expect_stream_order(
      device(), [&](cudaStream_t stream) { return erased.allocate_async(100, 256, stream); },
      [&](cudaStream_t stream, void* block) { erased.deallocate_async(block, 100, 256, stream); });

  void* const block = erased.allocate(100, 256);
  EXPECT_EQ(resource.pool().stats().requested_bytes, 100U);
  erased.deallocate(block, 100, 256);
  EXPECT_EQ(resource.pool().stats().requested_bytes, 0U);
}

}  // namespace
}  // namespace streampool::test
