/* What all of the C API shares: statuses, messages, and the rules for handles and structs.
 *
 * Results come through the last arguments. A call that fails changes nothing, but sets a result
 * that is a pointer to null. No pointer argument may be null unless its comment says so.
 *
 * The caller ends each handle that a call gives with its `_release`, which ignores null. Objects
 * keep alive what they need, so any order will do. Shared handles also have `_retain`, which asks
 * for one more release, and `_equal`, since two of them may stand for one object.
 *
 * Set `struct_size` to the struct's sizeof before a call fills it. An older, smaller struct gets
 * the fields that it has. A newer, larger one is refused. */
#pragma once

/* NOLINTBEGIN(modernize-deprecated-headers): C includes this file too. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
/* NOLINTEND(modernize-deprecated-headers) */

#include "streampool/export.h"

/* Lets C++ hold any int in an enum, as C does, so that a wrong value can be refused. */
#if defined(__cplusplus) && __cplusplus >= 201103L
#define STREAMPOOL_INT_ENUM : int
#else
#define STREAMPOOL_INT_ENUM
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef enum streampool_status_t STREAMPOOL_INT_ENUM {
  STREAMPOOL_SUCCESS = 0,
  /* A null handle, a wrong enum value or struct size, a bad alignment, knob or ordinal. */
  STREAMPOOL_ERROR_INVALID_ARGUMENT = 1,
  STREAMPOOL_ERROR_INVALID_POINTER = 2, /* A double, interior or foreign free. */
  STREAMPOOL_ERROR_UNAVAILABLE = 3,     /* No driver or no device. */
  STREAMPOOL_ERROR_UNSUPPORTED = 4,     /* The device cannot do this. */
  STREAMPOOL_ERROR_DRIVER = 5,          /* A driver call failed. */
  STREAMPOOL_ERROR_OUT_OF_MEMORY = 6,   /* The pool stays usable. */
  STREAMPOOL_ERROR_UNKNOWN = 7          /* Any other cause, such as a callback that threw. */
} streampool_status_t;

/* The function and the cause of this thread's latest failure, or "". The next failure overwrites
 * it, and a success leaves it. */
STREAMPOOL_API const char* streampool_last_error(void);

/* Frees a text that a call gave through a char**. Null is ignored. */
STREAMPOOL_API void streampool_free_text(char* text);

typedef void (*streampool_log_callback_t)(const char* message, void* context);

/* `callback` hears of failures that no call can return. Any thread may call it, with the library's
 * locks held, so it must not call the library. Null stands for stderr, the default. A call that has
 * begun may outlast its replacement. */
STREAMPOOL_API streampool_status_t streampool_set_log_callback(streampool_log_callback_t callback,
                                                               void* context);

#ifdef __cplusplus
}
#endif
