// A simulated device: addresses without bytes, and queues that advance only when told.
#pragma once

#include <memory>
#include <string>

#include "backends/sim/memory.hpp"
#include "backends/sim/queues.hpp"
#include "pool/backend.hpp"

namespace streampool::sim {

/// Tests make their own, to shape it and to drive its queues.
class Device final : public engine::Backend {
 public:
  explicit Device(const Hardware& hardware = {}, int ordinal = 0)
      : can_map_(hardware.can_map), ordinal_(ordinal), memory_(hardware) {}

  std::string name() override { return "Simulated device"; }
  void* native_context() override { return nullptr; }
  int ordinal() override { return ordinal_; }

  Memory& memory() override { return memory_; }
  Memory* pages() override { return can_map_ ? &memory_ : nullptr; }
  bool prefers_mapping() override { return true; }
  Queues& queues() override { return queues_; }

 private:
  const bool can_map_;
  const int ordinal_;
  Memory memory_;
  Queues queues_;
};

engine::Probe probe();

/// Throws kInvalidArgument for an ordinal that `probe` does not count.
std::unique_ptr<engine::Backend> open(int ordinal);

}  // namespace streampool::sim
