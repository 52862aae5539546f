#pragma once

#include <cstddef>
#include <optional>

#include "backends/cuda/context.hpp"
#include "pool/provider/backend.hpp"

namespace streampool::cuda {

/// Plain memory of one kind, from cuMemAlloc, cuMemHostAlloc or cuMemAllocManaged.
class Memory final : public engine::MemoryProvider {
 public:
  static bool is_offered(const Context& context, engine::MemoryKind kind);

  Memory(const Context& context, engine::MemoryKind kind)
      : context_(context), driver_(context.driver()), kind_(kind) {}

  std::optional<engine::Address> allocate(std::size_t size) override;
  void deallocate(engine::Extent memory) override;
  bool blocks_to_deallocate() override { return true; }
  /// The machine's memory for the host kinds, and the device's for the others.
  engine::MemoryInfo info() override;

 private:
  std::optional<engine::Address> allocate_on_device(std::size_t size);
  std::optional<engine::Address> allocate_pinned(std::size_t size);
  std::optional<engine::Address> allocate_managed(std::size_t size);

  const Context& context_;
  const Driver& driver_;
  const engine::MemoryKind kind_;
};

}  // namespace streampool::cuda
