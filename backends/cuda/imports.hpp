#pragma once

#include <cstddef>

#include "backends/cuda/context.hpp"
#include "backends/cuda/types.hpp"

namespace streampool::cuda {

/// Registers ranges with the driver, which also pins them. The device must support it.
class Imports final : public engine::ImportProvider {
 public:
  explicit Imports(const Context& context) : context_(context) {}

  std::size_t granularity() override { return 1; }
  /// A range with a read-only page in it is registered as read-only, where the device can.
  bool import_range(Extent range) override;
  /// Waits for all the device's work.
  void release_range(Extent range) override;

 private:
  const Context& context_;
  const Driver& driver_ = context_.driver();
  const bool takes_read_only_ =
      context_.supports(CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED);
};

}  // namespace streampool::cuda
