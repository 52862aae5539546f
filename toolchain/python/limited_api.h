/* Comes before <Python.h>. A free-threaded Python has no stable ABI, so a build for one suits only
 * that version. */
#pragma once

#include <pyconfig.h>

#ifndef Py_GIL_DISABLED
#define Py_LIMITED_API 0x030A0000 /* NOLINT(readability-identifier-naming) */
#endif
