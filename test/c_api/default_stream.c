/* Prints the stream that the look-alikes take 0 for. */
#include <stdio.h>
#include <streampool/cuda_look_alikes.h>
#include <streampool/streampool.h>

int main(void) {
  void* block;
  streampool_pool_t* pool;
  streampool_snapshot_t* snapshot;
  streampool_pointer_info_t info = {.struct_size = sizeof info};
  streampool_queue_stats_t queue = {.struct_size = sizeof queue};
  if (streampoolMallocAsync(&block, 1, 0) || streampool_pointer_info(block, &info, NULL, &pool) ||
      streampoolFreeAsync(block, 0) ||
      streampool_pool_snapshot(pool, STREAMPOOL_SNAPSHOT_DETAIL_COUNTS, &snapshot)) {
    puts(streampool_last_error());
    return 1;
  }
  for (size_t index = 0; !streampool_snapshot_queue(snapshot, index, &queue); ++index) {
    if (queue.native == cudaStreamLegacy) puts("legacy");
    if (queue.native == cudaStreamPerThread) puts("per-thread");
  }
  streampool_snapshot_release(snapshot);
  streampool_pool_release(pool);
  return 0;
}
