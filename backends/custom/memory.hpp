#pragma once

#include <cstddef>
#include <optional>

#include "backends/custom/callbacks.hpp"
#include "backends/custom/types.hpp"

namespace streampool::custom {

class Memory final : public engine::MemoryProvider {
 public:
  Memory(const Callbacks& callbacks, int kind) : callbacks_(callbacks), kind_(kind) {}

  std::optional<Address> allocate(std::size_t size) override;
  void deallocate(Extent memory) override;
  engine::MemoryInfo info() override;

 private:
  const Callbacks& callbacks_;
  const int kind_;
};

}  // namespace streampool::custom
