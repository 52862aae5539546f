/* A backend of one's own: the callbacks by which a program supplies a device.
 *
 * Each takes the `state` that was given with the struct. It returns null on success. On failure it
 * changes nothing, and returns a message that lasts until the thread's next callback.
 *
 * Callbacks are called from any thread, several at once, and under the library's locks: they must
 * not throw, nor call this library. Only `await_event` may wait for a queue's work. */
#pragma once

/* NOLINTBEGIN(modernize-deprecated-headers, readability-identifier-naming): this is C. */
#include <stddef.h>
#include <stdint.h>

/* A later version only appends members, and the library goes on taking every earlier one. */
#define STREAMPOOL_BACKEND_VERSION 2

/* Bit `kind` is set for each kind of memory on offer. The host must be able to touch all but the
 * first. */
#define STREAMPOOL_OFFERS_DEVICE 0x01U
#define STREAMPOOL_OFFERS_HOST 0x02U
#define STREAMPOOL_OFFERS_WRITE_COMBINED 0x04U
#define STREAMPOOL_OFFERS_SHARED 0x08U
#define STREAMPOOL_OFFERS_READ_ONLY_SHARED 0x10U

#ifdef __cplusplus
extern "C" {
#endif

/* Set to zero what you leave out. */
typedef struct streampool_backend_ops_t {
  uint32_t version; /* STREAMPOOL_BACKEND_VERSION */
  uint32_t kinds;   /* One or more of STREAMPOOL_OFFERS_*. */
  const char* name; /* It is copied. */
  int ordinal;      /* The N of the knob scope `custom:N`, and the device's number in statistics. */

  /* Optional. The last call, made once: when every handle has gone, every block has been freed and
   * the queues' work is done. */
  void (*release)(void* state);

  /* Plain memory: all three are required. `kind` is the number of a MemoryKind on offer. */

  /* `size` is a multiple of 256. Sets `*memory` to a multiple of 256, or to null when memory has
   * run out, which is no failure. The library never touches the bytes, but finds a block by its
   * address: nothing else in the process may have these addresses, another pool included. */
  const char* (*allocate)(void* state, int kind, size_t size, void** memory);
  /* One whole allocation, on which no work is pending. */
  const char* (*deallocate)(void* state, int kind, void* memory, size_t size);
  /* No pool serves a request above the total. The free bytes may be an estimate. */
  const char* (*memory_info)(void* state, int kind, size_t* free_bytes, size_t* total_bytes);

  /* In-order queues, and events: all seven or none. With none, all work counts as finished at once.
   * A queue is one that `create_queue` made, or that the program has wrapped. */

  const char* (*create_queue)(void* state, void** queue);
  /* Work that is still pending runs to its end, and the queue's events stay valid. */
  const char* (*destroy_queue)(void* state, void* queue);
  /* Makes an event that finishes with the work that `queue` holds now. Other threads may be giving
   * the queue work meanwhile: share a lock with them, or sequentially consistent atomics. */
  const char* (*record_event)(void* state, void* queue, void** event);
  /* The event may be unfinished. Waits already made on it keep their meaning. */
  const char* (*destroy_event)(void* state, void* event);
  /* Sets `*is_finished` to 0 or 1. */
  const char* (*query_event)(void* state, void* event, int* is_finished);
  /* Blocks until the event is finished. */
  const char* (*await_event)(void* state, void* event);
  /* Later work of `queue` waits for the event. The host does not. */
  const char* (*wait_event)(void* state, void* queue, void* event);

  /* Optional, with queues. Calls `task(argument)` once, on a host thread, in queue order. */
  const char* (*submit)(void* state, void* queue, void (*task)(void*), void* argument);

  /* Mapped pages of device memory, which pools can stitch: all eight or none. Addresses and sizes
   * are multiples of the granularity. */

  size_t granularity; /* A power of two, up to 2 MiB. */
  /* Sets `*address` to a multiple of `alignment`, a power of two, or to null to refuse. The size
   * may exceed the memory. As for `allocate`, the addresses are unique in the process. */
  const char* (*reserve)(void* state, size_t size, size_t alignment, void** address);
  /* One whole reservation, with nothing mapped in it. */
  const char* (*unreserve)(void* state, void* address, size_t size);
  /* Makes physical memory. Sets `*page` to null when memory has run out. */
  const char* (*create_page)(void* state, size_t size, void** page);
  /* The page is mapped nowhere. */
  const char* (*destroy_page)(void* state, void* page);
  /* Maps a whole page, with no access, into a reservation. Unless `maps_once` is set, it may be
   * mapped elsewhere too. */
  const char* (*map)(void* state, void* address, size_t size, void* page);
  /* One whole mapping. Its addresses stay reserved. */
  const char* (*unmap)(void* state, void* address, size_t size);
  /* For whole, adjacent mappings. `mode` is 0 for no access, 1 to read, 2 to read and write. */
  const char* (*set_access)(void* state, void* address, size_t size, int mode);

  /* The rest came with version 2. */

  /* Commands, which `zero_init` and `debug` need: both or neither. They run in queue order, and
   * no size is 0. */

  /* Between any kinds of memory, the process's ordinary memory included. The two do not overlap. */
  const char* (*copy)(void* state, void* queue, void* to, const void* from, size_t size);
  /* Sets each byte to `value`. */
  const char* (*fill)(void* state, void* queue, void* to, uint8_t value, size_t size);

  /* Optional. Not 0 for a wrapped queue whose commands run in any order. Its events are never given
   * to `wait_event`. Free blocks on such a queue, but take them from `allocate_sync`. */
  int (*is_unordered)(void* state, void* queue);

  /* Not 0 if a page can be at only one address at a time, so that pools must not stitch. */
  int maps_once;
  /* Not 0 if the host must not touch one part of a shared allocation while the device works on
   * another. Pools of shared memory then default to `pooling=false`. */
  int moves_shared_memory_whole;
} streampool_backend_ops_t;
/* NOLINTEND(modernize-deprecated-headers, readability-identifier-naming) */

#ifdef __cplusplus
}
#endif
