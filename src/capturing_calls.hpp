// A pool's calls on a queue that is capturing a graph.
#pragma once

#include <cstddef>

#include "pool/pool.hpp"

namespace streampool::detail {

void* allocate_in_capture(engine::Pool& pool, std::size_t size, std::size_t alignment,
                          engine::CapturingQueue queue);
void deallocate_in_capture(engine::Pool& pool, engine::Address block, engine::CapturingQueue queue);
void record_use_in_capture(engine::Pool& pool, engine::Address block, engine::CapturingQueue queue);

}  // namespace streampool::detail
