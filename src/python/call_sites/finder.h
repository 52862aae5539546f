/* Finds the Python line that is allocating. The caller of each of these holds the GIL. */
#pragma once

#include "streampool/call_sites.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The first rule whose fragment is in a file's name gives its rank, and with none that is 0. A call
 * site is the innermost frame of the lowest rank. */
typedef struct FinderRule {
  const char* fragment;
  int rank;
} FinderRule;

/* False if this release of Python 3 is not known, or memory has run out. */
bool finder_configure(int python_minor, const FinderRule* rules, size_t rule_count);

/* The library's callback, and the one function here that needs no GIL. */
uint32_t finder_find(void); /* NOLINT(modernize-redundant-void-arg) */

/* For autograd's threads, which run no line of the program's. It may be 0. */
void finder_set_backward_site(uint32_t site);

#ifdef __cplusplus
}
#endif
