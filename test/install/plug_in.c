/* A library that uses streampool and knows of no other that does. */
#include "test/install/plug_in.h"

#include <streampool/streampool.h>

static streampool_pool_t* default_pool(void) {
  static streampool_pool_t* pool = NULL;
  streampool_device_t* device = NULL;
  if (pool == NULL &&
      streampool_device_create(STREAMPOOL_BACKEND_HOST, 0, &device) == STREAMPOOL_SUCCESS) {
    streampool_device_default_pool(device, STREAMPOOL_MEMORY_KIND_DEVICE, &pool);
    streampool_device_release(device);
  }
  return pool;
}

void* plug_in_allocate(size_t size) {
  void* block = NULL;
  streampool_pool_allocate_sync(default_pool(), size, STREAMPOOL_DEFAULT_ALIGNMENT, &block);
  return block;
}

bool plug_in_deallocate(void* block) {
  return streampool_pool_deallocate_sync(default_pool(), block) == STREAMPOOL_SUCCESS;
}

size_t plug_in_requested_bytes(void) {
  streampool_pool_stats_t stats = {.struct_size = sizeof stats};
  return streampool_pool_stats(default_pool(), &stats) == STREAMPOOL_SUCCESS ? stats.requested_bytes
                                                                             : SIZE_MAX;
}
