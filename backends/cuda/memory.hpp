#pragma once

#include <cstddef>
#include <optional>

#include "backends/cuda/context.hpp"
#include "pool/backend.hpp"

namespace streampool::cuda {

/// Plain device memory, from cuMemAlloc.
class Memory final : public engine::MemoryProvider {
 public:
  explicit Memory(const Context& context) : context_(context), driver_(context.driver()) {}

  std::optional<engine::Address> allocate(std::size_t size) override;
  void deallocate(engine::Extent memory) override;
  engine::MemoryInfo info() override;

 private:
  const Context& context_;
  const Driver& driver_;
};

}  // namespace streampool::cuda
