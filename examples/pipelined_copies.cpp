// One queue uploads batches while another works on those that have arrived. The host never waits.
#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <streampool/streampool.hpp>

using namespace streampool;

constexpr int kBatches = 16;
constexpr std::size_t kCount = 1 << 18;
constexpr std::size_t kBytes = kCount * sizeof(int);

int main() {
  const Device device(backend_info(Backend::cuda).device_count > 0 ? Backend::cuda : Backend::host);

  // [quote]
  const Queue upload(device);
  const Queue compute(device);
  const Pool pinned = device.default_pool(MemoryKind::host);
  const Buffer results = Buffer::for_host(pinned, kBatches * kBytes, compute);

  for (int batch = 0; batch < kBatches; ++batch) {
    const Buffer staging = Buffer::for_host(pinned, kBytes, upload);
    std::fill_n(staging.data<int>(), kCount, batch);

    const Buffer input(kBytes, upload);
    upload.copy(input.data(), staging.data(), kBytes);

    compute.wait(upload);
    input.record_use(compute);
    compute.copy(results.data<int>() + batch * kCount, input.data(), kBytes);  // Or a kernel.
  }  // Both buffers are freed here, and reused only once their work is done.
  compute.synchronize();
  // [end quote]

  for (int batch = 0; batch < kBatches; ++batch) {
    const int* const values = results.data<int>() + batch * kCount;
    if (std::count(values, values + kCount, batch) != kCount) {
      std::fprintf(stderr, "batch %d is wrong\n", batch);
      return 1;
    }
  }
  std::printf("%d batches went through %s\n", kBatches, device.name().c_str());
}
