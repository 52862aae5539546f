#include "src/c_api/handles.hpp"

streampool_status_t streampool_pool_overflow_stats(streampool_pool_t* pool,
                                                   streampool_overflow_stats_t* stats) {
  return filling(stats, [&] {
    const auto [allocated, reserved, peak_reserved, allocations] = use(pool).overflow_stats();
    return streampool_overflow_stats_t{.allocated_bytes = allocated,
                                       .reserved_bytes = reserved,
                                       .peak_reserved_bytes = peak_reserved,
                                       .allocations = allocations};
  });
}

streampool_status_t streampool_pool_bring_home(streampool_pool_t* pool, size_t* moved_bytes) {
  return guarded([&] {
    const size_t moved = use(pool).bring_home();
    if (moved_bytes != nullptr) *moved_bytes = moved;
  });
}
