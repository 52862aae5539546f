#pragma once

#include <cstddef>
#include <optional>

#include "backends/sim/memory.hpp"
#include "backends/sim/types.hpp"
#include "pool/provider/sharing.hpp"

namespace streampool::sim {

/// There are no bytes to share: a descriptor is a token, and an import is a page that takes none of
/// the device's memory.
class Sharing final : public engine::SharingProvider {
 public:
  explicit Sharing(Memory& memory) : memory_(memory) {}

  engine::DeviceUuid uuid() override;

  engine::SharedPage export_page(PageHandle page) override;
  std::optional<PageHandle> import_page(engine::SharedPage page, std::size_t size) override;

  std::size_t registrable_granularity() override { return memory_.recommended_granularity(); }
  std::optional<PageHandle> create_registrable(std::size_t size) override {
    return memory_.create(size);
  }

 private:
  Memory& memory_;
};

}  // namespace streampool::sim
