#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <list>
#include <memory>
#include <utility>

#include "backends/sim/sim_backend.hpp"
#include "pool/pool.hpp"

namespace streampool::engine {

/// The engine on a simulated device of its own.
class Rig {
 public:
  struct Queue {
    QueueHandle handle;
    Timeline& timeline;
  };

  explicit Rig(const Settings& settings = {}, const sim::Hardware& hardware = {})
      : device(std::make_unique<sim::Device>(hardware), family),
        queues(static_cast<sim::Device&>(device.backend()).queues()),
        memory(static_cast<sim::Device&>(device.backend()).memory()),
        pool(open_pool(settings)) {}

  Rig(const Rig&) = delete;
  Rig& operator=(const Rig&) = delete;
  ~Rig() {
    for (Pool& each : pools) EXPECT_NO_THROW(each.core().check_invariants());
  }

  Pool& open_pool(const Settings& settings, std::shared_ptr<Budget> budget = nullptr) {
    return pools.emplace_back(PoolContext{.device = device, .budget = std::move(budget)}, settings);
  }

  Queue make_queue() {
    const QueueHandle handle = queues.create_queue();
    return {handle, device.timelines().promise(handle)};
  }

  Queue make_framework_queue() {
    const QueueHandle handle = queues.create_queue();
    return {handle, device.timelines().add_framework(handle)};
  }

  /// 0 is out-of-memory.
  Address allocate(std::size_t size, const Queue& queue) {
    // Not each time, since that takes time linear in the pool.
    if (++allocations % 32 == 1) pool.core().check_invariants();
    return pool.allocate(size, kMinAlignment, queue.timeline);
  }
  void free(Address block, const Queue& queue) { pool.deallocate(block, queue.timeline); }
  /// Allocates and frees a block, and returns where it was.
  Address cycle(std::size_t size, const Queue& queue) {
    const Address block = allocate(size, queue);
    EXPECT_NE(block, 0U);
    if (block != 0) free(block, queue);
    return block;
  }

  /// The queue's later work waits until the result is set.
  std::shared_ptr<bool> stall(QueueHandle queue) {
    auto is_open = std::make_shared<bool>(false);
    queues.submit_gate(queue, [is_open] { return *is_open; });
    return is_open;
  }
  void run_all() { queues.pause({}); }
  /// Whether all that the queue holds can run now.
  bool can_finish(const Queue& queue) {
    auto has_run = std::make_shared<bool>(false);
    queues.submit(queue.handle, [has_run] { *has_run = true; });
    run_all();
    return *has_run;
  }

  std::size_t trim() { return pool.trim_to(0).released_bytes; }
  [[nodiscard]] std::size_t reserved() const { return pool.stats().reserved_bytes; }

  Family family;
  Device device;
  sim::Queues& queues;
  sim::Memory& memory;
  std::list<Pool> pools;
  Pool& pool;
  std::size_t allocations = 0;
};

}  // namespace streampool::engine
