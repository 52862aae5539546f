// A cache that fills a pool of limited size, and gives up its oldest entry when room is needed.
#include <cstddef>
#include <cstdio>
#include <deque>
#include <streampool/streampool.hpp>
#include <utility>

using namespace streampool;

int main() {
  const Device device(backend_info(Backend::cuda).device_count > 0 ? Backend::cuda : Backend::host);
  const Queue queue(device);

  // [quote]
  const Pool pool(device, "limit=64M");
  std::deque<Buffer> cache;
  pool.set_out_of_memory_handler([&](std::size_t /*size*/) {
    if (cache.empty()) return false;  // The allocation throws OutOfMemory.
    cache.pop_front();
    return true;  // It tries again.
  });

  for (int count = 0; count < 100; ++count) {
    Buffer entry(pool, 8 << 20, queue);  // Not in place: the handler may change the cache.
    cache.push_back(std::move(entry));
  }
  // [end quote]

  const std::size_t peak = pool.stats().peak_reserved_bytes;
  std::printf("%zu entries stay, and the pool never passed %zu MiB\n", cache.size(), peak >> 20);
  if (cache.size() != 8 || peak > pool.limit()) return 1;

  try {
    const Buffer too_large(pool, 128 << 20, queue);
    return 1;
  } catch (const OutOfMemory& failure) {
    std::printf("as expected: %s\n", failure.what());
  }
}
