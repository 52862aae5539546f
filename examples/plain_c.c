/* Fills a block on a queue and reads it back, in C99. */
#include <stdio.h>
#include <stdlib.h>
#include <streampool/streampool.h>

static void check(streampool_status_t status) {
  if (status == STREAMPOOL_SUCCESS) return;
  fprintf(stderr, "%s\n", streampool_last_error());
  exit(1);
}

int main(void) {
  int gpus = 0;
  check(streampool_backend_info(STREAMPOOL_BACKEND_CUDA, &gpus, NULL));

  streampool_device_t* device;
  streampool_queue_t* queue;
  streampool_pool_t* pool;
  check(streampool_device_create(gpus > 0 ? STREAMPOOL_BACKEND_CUDA : STREAMPOOL_BACKEND_HOST, 0,
                                 &device));
  check(streampool_queue_create(device, &queue));
  check(streampool_pool_create(device, STREAMPOOL_MEMORY_KIND_DEVICE, "limit=64M", &pool));

  unsigned char bytes[1000];
  void* block;
  check(streampool_pool_allocate(pool, sizeof bytes, queue, STREAMPOOL_DEFAULT_ALIGNMENT, &block));
  check(streampool_queue_memset(queue, block, 42, sizeof bytes));
  check(streampool_queue_copy(queue, bytes, block, sizeof bytes));
  check(streampool_pool_deallocate(pool, block, queue)); /* The copy may still be pending. */
  check(streampool_queue_synchronize(queue));

  streampool_pool_stats_t stats = {.struct_size = sizeof stats};
  check(streampool_pool_stats(pool, &stats));
  printf("read %d, at a peak of %zu bytes\n", bytes[999], stats.peak_allocated_bytes);

  streampool_pool_release(pool);
  streampool_queue_release(queue);
  streampool_device_release(device);
  return bytes[999] == 42 && stats.allocated_bytes == 0 ? 0 : 1;
}
