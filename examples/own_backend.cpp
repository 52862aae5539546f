// A backend of one's own: memory from aligned_alloc, and no queues.
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <streampool/streampool.hpp>

// [quote]
struct Heap {
  static constexpr size_t kSize = 64 << 20;
  std::atomic<size_t> used = 0;
};

const char* allocate(void* state, int /*kind*/, size_t size, void** memory) {
  Heap& heap = *static_cast<Heap*>(state);
  const bool fits = (heap.used += size) <= Heap::kSize;
  *memory = fits ? std::aligned_alloc(256, size) : nullptr;  // Null: out of memory.
  if (*memory == nullptr) heap.used -= size;
  return nullptr;  // No failure.
}

const char* deallocate(void* state, int /*kind*/, void* memory, size_t size) {
  std::free(memory);
  static_cast<Heap*>(state)->used -= size;
  return nullptr;
}

const char* memory_info(void* state, int /*kind*/, size_t* free_bytes, size_t* total_bytes) {
  *free_bytes = Heap::kSize - static_cast<Heap*>(state)->used;
  *total_bytes = Heap::kSize;
  return nullptr;
}

streampool::Device make_device() {
  const streampool_backend_ops_t ops = {
      .version = STREAMPOOL_BACKEND_VERSION,
      .kinds = STREAMPOOL_OFFERS_DEVICE,
      .name = "heap",
      .release = [](void* state) { delete static_cast<Heap*>(state); },
      .allocate = allocate,
      .deallocate = deallocate,
      .memory_info = memory_info,
  };
  return streampool::Device::custom(ops, new Heap);
}
// [end quote]

int main() {
  const streampool::Device device = make_device();
  const streampool::Pool pool(device, "limit=50%");
  const streampool::Queue queue(device);
  for (int round = 0; round < 1000; ++round) pool.deallocate(pool.allocate(1 << 20, queue), queue);

  const streampool::PoolStats stats = pool.stats();
  std::printf("1000 blocks took %zu bytes of the %s\n", stats.reserved_bytes,
              device.name().c_str());
  return stats.driver_calls == 1 && device.memory_info().free_bytes == 62 << 20 ? 0 : 1;
}
