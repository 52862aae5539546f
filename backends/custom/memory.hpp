#pragma once

#include <cstddef>
#include <optional>

#include "backends/custom/callbacks.hpp"
#include "pool/provider/backend.hpp"

namespace streampool::custom {

class Memory final : public engine::MemoryProvider {
 public:
  Memory(const Callbacks& callbacks, int kind) : callbacks_(callbacks), kind_(kind) {}

  std::optional<engine::Address> allocate(std::size_t size) override;
  void deallocate(engine::Extent memory) override;
  engine::MemoryInfo info() override;

 private:
  const Callbacks& callbacks_;
  const int kind_;
};

}  // namespace streampool::custom
