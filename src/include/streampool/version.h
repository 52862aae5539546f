/* The library's version, for C and C++. The packages take theirs from here. */
#pragma once

#include "streampool/export.h"

#define STREAMPOOL_VERSION_MAJOR 1
#define STREAMPOOL_VERSION_MINOR 1
#define STREAMPOOL_VERSION_PATCH 0

/* A number that grows with each release: 1.2.3 is 1002003. */
#define STREAMPOOL_MAKE_VERSION(major, minor, patch) (1000000 * (major) + 1000 * (minor) + (patch))

/* The version of these headers. */
#define STREAMPOOL_VERSION                                                    \
  STREAMPOOL_MAKE_VERSION(STREAMPOOL_VERSION_MAJOR, STREAMPOOL_VERSION_MINOR, \
                          STREAMPOOL_VERSION_PATCH)

/* The same as text, such as "1.2.3". */
#define STREAMPOOL_VERSION_STRING                                            \
  STREAMPOOL_DETAIL_JOIN(STREAMPOOL_VERSION_MAJOR, STREAMPOOL_VERSION_MINOR, \
                         STREAMPOOL_VERSION_PATCH)
#define STREAMPOOL_DETAIL_JOIN(major, minor, patch) STREAMPOOL_DETAIL_QUOTE(major, minor, patch)
#define STREAMPOOL_DETAIL_QUOTE(major, minor, patch) #major "." #minor "." #patch

#ifdef __cplusplus
extern "C" {
#endif

/* STREAMPOOL_VERSION of the library that is running, which may be newer than the headers. */
STREAMPOOL_API int streampool_version(void);

#ifdef __cplusplus
}
#endif
