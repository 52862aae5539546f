#pragma once

#include <cstddef>

#include "backends/level_zero/driver.hpp"
#include "backends/level_zero/types.hpp"

namespace streampool::level_zero {

/// Intel's host pointer extension. Where a driver lacks it, importing throws kUnsupported.
class Imports final : public engine::ImportProvider {
 public:
  Imports(const Driver& driver, ze_context_handle_t context) : driver_(driver), context_(context) {}

  std::size_t granularity() override;
  bool import_range(Extent range) override;
  void release_range(Extent range) override;

 private:
  /// The driver's handle, as the extension's functions take it. Throws if they are missing.
  [[nodiscard]] ze_driver_handle_t own_handle() const;
  [[nodiscard]] bool is_known(ze_driver_handle_t driver, void* address) const;

  using Import = ze_result_t(ze_driver_handle_t, void*, std::size_t);
  using Release = ze_result_t(ze_driver_handle_t, void*);
  using GetBase = ze_result_t(ze_driver_handle_t, void*, void**);

  const Driver& driver_;
  ze_context_handle_t context_;
  Function<Import> import_ = driver_.find_extension<Import>("zexDriverImportExternalPointer");
  Function<Release> release_ = driver_.find_extension<Release>("zexDriverReleaseImportedPointer");
  Function<GetBase> get_base_ =
      driver_.find_extension<GetBase>("zexDriverGetHostPointerBaseAddress");
};

}  // namespace streampool::level_zero
