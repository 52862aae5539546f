#include <stdio.h>
#include <stdlib.h>
#include <streampool/streampool.h>

static void check(streampool_status_t status) {
  if (status != STREAMPOOL_SUCCESS) {
    fprintf(stderr, "%s\n", streampool_last_error());
    exit(1);
  }
}

int main(void) {
  streampool_device_t* device = NULL;
  streampool_queue_t* queue = NULL;
  check(streampool_device_create(STREAMPOOL_BACKEND_HOST, 0, &device));
  check(streampool_queue_create(device, &queue));

  void* block = NULL;
  char text[4] = "";
  check(streampool_allocate(1 << 20, STREAMPOOL_MEMORY_KIND_DEVICE, queue,
                            STREAMPOOL_DEFAULT_ALIGNMENT, &block));
  check(streampool_queue_memset(queue, block, 'x', 1 << 20));
  check(streampool_queue_copy(queue, text, block, 3));
  check(streampool_deallocate(block, queue));
  check(streampool_queue_synchronize(queue));
  printf("%s %s\n", STREAMPOOL_VERSION_STRING, text);

  /* Inside the library this is an exception, which a C program must link well enough to catch. */
  const int refused = streampool_deallocate(text, queue) == STREAMPOOL_ERROR_INVALID_POINTER;
  check(streampool_queue_release(queue));
  check(streampool_device_release(device));
  return !(refused && streampool_version() == STREAMPOOL_VERSION);
}
