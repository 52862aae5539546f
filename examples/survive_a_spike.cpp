// One large batch does not fit, and the job goes on.
#include <cstddef>
#include <cstdio>
#include <streampool/streampool.hpp>

using namespace streampool;

int main() {
  const Device device(backend_info(Backend::cuda).device_count > 0 ? Backend::cuda : Backend::host);
  const Queue queue(device);
  constexpr std::size_t kCount = 1 << 20;

  // [quote]
  const Pool pool(device, "mapping=on,limit=64M,overflow=1G");
  Buffer large_batch(pool, 64 << 20, queue);
  const Buffer result(pool, kCount * sizeof(float), queue);  // In host memory.
  queue.fill(result.data<float>(), 0.5F, kCount);

  large_batch.reset();  // From here on, new blocks are on the device again.
  pool.bring_home();    // And so is `result`, at the same address.
  // [end quote]

  float last = 0;
  queue.copy(&last, result.data<float>() + kCount - 1, sizeof(last));
  queue.synchronize();
  const OverflowStats overflow = pool.overflow_stats();
  std::printf("%zu bytes overflowed, and %zu are still in host memory\n",
              overflow.peak_reserved_bytes, overflow.reserved_bytes);
  return last == 0.5F && overflow.allocations == 1 && overflow.reserved_bytes == 0 ? 0 : 1;
}
