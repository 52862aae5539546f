/* A plug-in's calls on the host device's default pool. */
#pragma once

#include <streampool/status.h>

STREAMPOOL_API void* plug_in_allocate(size_t size);
STREAMPOOL_API bool plug_in_deallocate(void* block);
STREAMPOOL_API size_t plug_in_requested_bytes(void);
