#pragma once

#include <cstddef>
#include <span>

#include "backends/sim/memory.hpp"
#include "backends/sim/queues.hpp"
#include "backends/sim/types.hpp"

namespace streampool::sim {

/// Commands move no bytes. One whose addresses are unmapped or out of reach when it runs throws
/// from the call that runs it. Addresses that are not simulated stand for ordinary host memory.
class Commands final : public engine::CommandProvider {
 public:
  Commands(Memory& memory, Queues& queues) : memory_(memory), queues_(queues) {}

  void copy(QueueHandle queue, Address to, Address from, std::size_t size) override;
  std::size_t largest_fill_pattern() override { return 4; }
  void fill(QueueHandle queue, Extent memory, std::span<const std::byte> pattern) override;
  void prefetch(QueueHandle queue, Extent memory, engine::Place /*to*/) override {
    submit_hint(queue, memory);
  }
  void advise(QueueHandle queue, Extent memory, Advice /*advice*/, bool /*holds*/) override {
    submit_hint(queue, memory);
  }

 private:
  void submit_hint(QueueHandle queue, Extent memory);

  Memory& memory_;
  Queues& queues_;
};

}  // namespace streampool::sim
