#include "src/capturing_calls.hpp"

#include "pool/graph/table.hpp"
#include "src/allocation.hpp"

namespace streampool::detail {

void* allocate_in_capture(engine::Pool& pool, std::size_t size, std::size_t alignment,
                          engine::CapturingQueue queue) {
  return block_or_throw(pool.allocate(size, alignment, queue), pool, size);
}

void deallocate_in_capture(engine::Pool& pool, engine::Address block,
                           engine::CapturingQueue queue) {
  pool.graphs().deallocate(block, queue);
}

void record_use_in_capture(engine::Pool& pool, engine::Address block,
                           engine::CapturingQueue queue) {
  pool.graphs().record_use(block, queue);
}

}  // namespace streampool::detail
