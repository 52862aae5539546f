#pragma once

#include <cstddef>
#include <optional>

#include "backends/level_zero/context.hpp"
#include "backends/level_zero/hardware.hpp"
#include "backends/level_zero/types.hpp"

namespace streampool::level_zero {

/// Segments of one kind, from zeMemAllocDevice, zeMemAllocHost or zeMemAllocShared.
class Memory final : public engine::MemoryProvider {
 public:
  Memory(Context& context, const Device& device, MemoryKind kind)
      : context_(context), device_(device), kind_(kind) {}

  /// Throws kUnsupported for a size that would fit, but that the driver's cap forbids.
  std::optional<Address> allocate(std::size_t size) override;
  void deallocate(Extent memory) override;
  engine::MemoryInfo info() override { return ledger_.info(); }

 private:
  /// Null when memory has run out.
  void* ask_driver(std::size_t size);
  /// False when a device has no room to keep it resident.
  bool register_segment(Extent segment);

  Context& context_;
  const Device& device_;
  const MemoryKind kind_;
  /// Shared memory counts against the device, which without page faults must hold all of it.
  Ledger& ledger_ = engine::is_host(kind_) ? Ledger::of_host() : device_.ledger;
};

}  // namespace streampool::level_zero
