// Host memory whose pages are all present, so that the driver only has to lock them.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>

#include "backends/cuda/types.hpp"

namespace streampool::cuda {

/// Zeroed memory, in huge pages where the kernel has them. A forked child shares it, as it does the
/// driver's pinned memory. Up to `cpus` threads touch it, the caller's among them.
///
/// Empty when memory has run out. The kernel would sooner kill a process than refuse a page, so the
/// caller's thread asks `free_bytes` before it starts, and again as it goes.
std::optional<Address> map_resident(std::size_t size, std::size_t cpus,
                                    const std::function<std::size_t()>& free_bytes);
void unmap_resident(Extent memory) noexcept;

}  // namespace streampool::cuda
