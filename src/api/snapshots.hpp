// From the engine's counts and blocks to the public structs.
#pragma once

#include "src/runtime/managed_pool.hpp"
#include "streampool/statistics.hpp"

namespace streampool::detail {

PoolStats stats_of(ManagedPool& pool);
Snapshot snapshot_of(ManagedPool& pool, SnapshotDetail detail);

}  // namespace streampool::detail
