/* Which line of the program made each block, for out-of-memory messages, recordings and reports. A
 * call site is known by its number, and 0 stands for none. */
#pragma once

#include "streampool/status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `place` is such as "train.py:42 in step", and `source`, which may be null, is that line's code.
 * The same texts give the same number, which forked children keep. Each text is cut to 256 bytes,
 * of which a place keeps its end, and control characters become spaces. An empty place is refused,
 * and so is any site past a million. */
STREAMPOOL_API streampool_status_t streampool_register_call_site(const char* place,
                                                                 const char* source,
                                                                 uint32_t* site);
/* The texts last as long as the process. Both are "" for a number that no site has. */
STREAMPOOL_API streampool_status_t streampool_call_site(uint32_t site, const char** place,
                                                        const char** source);

typedef uint32_t (*streampool_call_site_callback_t)(
    void); /* NOLINT(modernize-redundant-void-arg) */

/* Pools that are made from now on call `callback` in each allocation, on the allocating thread, and
 * have no warm path. Of the library it may call only the two functions above. Null is the default.
 * Those pools stop calling it once it is replaced, but a call that has begun may outlast that. */
STREAMPOOL_API streampool_status_t
streampool_set_call_site_callback(streampool_call_site_callback_t callback);

/* That of the live block that holds `pointer`, or 0. `pointer` may be null. */
STREAMPOOL_API streampool_status_t streampool_call_site_of(const void* pointer, uint32_t* site);

#ifdef __cplusplus
}
#endif
