#pragma once

#include <cstddef>
#include <optional>

#include "backends/cuda/context.hpp"
#include "backends/cuda/pages.hpp"
#include "backends/cuda/types.hpp"
#include "pool/provider/sharing.hpp"

namespace streampool::cuda {

/// Needs no context.
engine::DeviceUuid uuid_of(const Driver& driver, CUdevice device);

/// Pages travel as POSIX file descriptors, and segments as legacy IPC handles.
class Sharing final : public engine::SharingProvider {
 public:
  /// `pages` is null where the device cannot map.
  Sharing(const Context& context, Pages* pages) : context_(context), pages_(pages) {}

  engine::DeviceUuid uuid() override { return uuid_of(driver_, context_.device()); }

  bool exports_pages() override { return pages_->is_exportable(); }
  engine::SharedPage export_page(PageHandle page) override;
  std::optional<PageHandle> import_page(engine::SharedPage page, std::size_t size) override;

  engine::LegacyHandle export_plain(Address allocation) override;
  std::optional<Address> import_plain(const engine::LegacyHandle& handle) override;
  void close_plain(Address allocation) override;

  std::size_t registrable_granularity() override;
  std::optional<PageHandle> create_registrable(std::size_t size) override;

 private:
  [[nodiscard]] bool supports_fabric() const;
  [[nodiscard]] CUmemAllocationProp registrable_properties(bool with_fabric) const;

  const Context& context_;
  const Driver& driver_ = context_.driver();
  Pages* const pages_;
};

}  // namespace streampool::cuda
