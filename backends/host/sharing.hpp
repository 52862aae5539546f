#pragma once

#include <cstddef>
#include <optional>
#include <utility>

#include "backends/host/pages.hpp"
#include "pool/provider/sharing.hpp"

namespace streampool::host {

/// Segments are private to the process, so only pages can be shared.
class Sharing final : public engine::SharingProvider {
 public:
  explicit Sharing(Pages& pages) : pages_(pages) {}

  engine::DeviceUuid uuid() override { return {}; }

  engine::SharedPage export_page(engine::PageHandle page) override { return pages_.lend(page); }
  std::optional<engine::PageHandle> import_page(engine::SharedPage page,
                                                std::size_t size) override {
    return pages_.borrow(std::move(page), size);
  }

  std::size_t registrable_granularity() override { return pages_.recommended_granularity(); }
  std::optional<engine::PageHandle> create_registrable(std::size_t size) override {
    return pages_.create(size);
  }

 private:
  Pages& pages_;
};

}  // namespace streampool::host
