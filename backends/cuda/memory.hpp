#pragma once

#include <cstddef>
#include <optional>

#include "backends/cuda/context.hpp"
#include "backends/cuda/pinned_memory.hpp"
#include "backends/cuda/types.hpp"

namespace streampool::cuda {

/// Segments of one kind, which is device, pinned or managed memory.
class Memory final : public engine::MemoryProvider {
 public:
  static bool is_offered(const Context& context, MemoryKind kind);

  Memory(const Context& context, MemoryKind kind) : context_(context), kind_(kind) {}

  std::optional<Address> allocate(std::size_t size) override;
  void deallocate(Extent memory) override;
  bool blocks_to_deallocate() override { return true; }
  /// The machine's memory for the host kinds, and the device's for the others.
  engine::MemoryInfo info() override;

 private:
  std::optional<Address> allocate_on_device(std::size_t size);
  std::optional<Address> allocate_managed(std::size_t size);

  const Context& context_;
  const Driver& driver_ = context_.driver();
  const MemoryKind kind_;
  PinnedMemory pinned_{context_, kind_};
};

}  // namespace streampool::cuda
