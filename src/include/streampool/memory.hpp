// Blocks of any pool, by their addresses alone.
#pragma once

#include <cstddef>
#include <optional>

#include "streampool/device.hpp"
#include "streampool/export.h"
#include "streampool/memory_kind.hpp"
#include "streampool/pool.hpp"
#include "streampool/queue.hpp"

namespace streampool {

/// Pool::allocate, from the default pool of the queue's device.
[[nodiscard]] STREAMPOOL_API void* allocate(std::size_t size, MemoryKind kind, const Queue& queue,
                                            std::size_t alignment = default_alignment);

// As Pool's calls, for a block of any pool, even one whose handles have all been dropped.
STREAMPOOL_API void deallocate(void* block, const Queue& queue);
STREAMPOOL_API void deallocate_sync(void* block);
STREAMPOOL_API void record_use(void* block, const Queue& queue);

struct PointerInfo {
  MemoryKind kind = MemoryKind::device;
  /// Of the block, the Mapping or the GrowableBuffer. The size is the one that was asked for.
  void* base = nullptr;
  std::size_t size = 0;
  std::optional<Device> device;  ///< Empty for the two host kinds.
  std::optional<Pool> pool;      ///< Empty for mapped ranges.
};

/// For any address in a live block or a mapping. Empty for any other.
STREAMPOOL_API std::optional<PointerInfo> pointer_info(const void* pointer);

}  // namespace streampool
