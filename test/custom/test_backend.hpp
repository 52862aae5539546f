#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "pool/provider/backend.hpp"
#include "streampool/backend.h"

namespace streampool::test {

/// The state of a backend of one's own that has every callback, and the host backend behind them.
struct TestBackend {
  /// Their state is a TestBackend.
  static streampool_backend_ops_t all_ops();
  static streampool_backend_ops_t ops_without_pages();
  static streampool_backend_ops_t memory_ops();

  explicit TestBackend(int ordinal = 0);

  const std::unique_ptr<engine::Backend> host;

  /// The name of the callback that fails, with the message "it was told to".
  std::atomic<const char*> failing = "";
  /// Added to the addresses that `allocate` and `reserve` give. Below 4096.
  std::atomic<std::size_t> skew = 0;

  /// Allocations, queues, events, reservations, pages and mappings.
  std::atomic<int> live_objects = 0;
  std::atomic<int> last_kind = -1;
  std::atomic<int> release_count = 0;
  std::atomic<int> calls_after_release = 0;
};

}  // namespace streampool::test
