#pragma once

#include <atomic>

#include "pool/adaptors/adaptor.hpp"

namespace streampool::engine {

/// After each free, heeds `max_idle` and a `capacity` of 0.
class IdleLimitAdaptor final : public Adaptor {
 public:
  IdleLimitAdaptor(Layers layers, const TrimPool& trim_pool)
      : Adaptor(layers), trim_pool_(trim_pool) {}

  void deallocate(Allocation allocation, Timeline& queue) override {
    const std::size_t size = allocation.block->size;
    const Settings& settings = core().settings();
    // An unpooled block goes back by itself, unless it is quarantined.
    const bool is_kept =
        allocation.block->requested <= settings.max_poolable_size || settings.debug;
    below().deallocate(allocation, queue);
    if (is_kept) logging_failure("giving back idle memory", [&] { give_back(size, queue); });
  }

  Block* split(Allocation allocation, Address boundary) override {
    return below().split(allocation, boundary);
  }

 private:
  void give_back(std::size_t freed_bytes, Timeline& queue) {
    // A cache keeps its newest small block whatever its capacity.
    if (core().settings().capacity == 0)
      core().cache_of(queue).drain(CentralHeap::Drain::kAllBlocks);
    // Less than a page seldom frees one, and a trim is slow.
    if (freed_since_trim_.fetch_add(freed_bytes) + freed_bytes < kMinPage) return;
    freed_since_trim_ = 0;
    const std::size_t excess = core().excess_idle_bytes();
    if (excess != 0 && !core().would_block_to_trim()) trim_pool_(excess);
  }

  const TrimPool& trim_pool_;
  std::atomic<std::size_t> freed_since_trim_{0};
};

}  // namespace streampool::engine
