#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "backends/level_zero/context.hpp"
#include "backends/level_zero/page_probe.hpp"
#include "backends/level_zero/types.hpp"

namespace streampool::level_zero {

/// Level Zero's page size grows with the size asked about. To have one granularity for every size,
/// reservations are rounded up, and a large page is made of several physical objects.
class Pages final : public engine::PageProvider {
 public:
  /// Null where the driver has no virtual memory.
  static std::unique_ptr<Pages> open(Context& context, const Device& device);

  std::size_t granularity() override { return granularity_; }

  std::optional<Address> reserve(std::size_t size, std::size_t alignment, Address hint) override;
  void unreserve(Extent reservation) override;

  std::optional<PageHandle> create(std::size_t size) override;
  void destroy(PageHandle page) override;

  // Without memory to try it, the answer is no for now.
  bool maps_parts() override { return abilities().value_or(MappingAbilities{}).maps_parts; }
  bool maps_twice() override { return abilities().value_or(MappingAbilities{}).maps_twice; }
  bool map(Extent where, PageHandle page, std::size_t offset) override;
  void unmap(Extent mappings) override { context_.mappings().remove(mappings); }
  bool set_access(Extent mappings, Access access) override {
    return context_.mappings().set_access(device_, mappings, access);
  }
  Access access(Address address) override { return context_.mappings().access(device_, address); }

 private:
  Pages(Context& context, const Device& device);

  [[nodiscard]] std::size_t page_size_for(std::size_t size) const;
  std::optional<Extent> reserve_at_least(std::size_t size, Address hint);
  void give_back(Extent reservation);
  /// Empty while there is no memory to try them.
  std::optional<MappingAbilities> abilities();

  Context& context_;
  const Device& device_;
  std::size_t granularity_ = 0;
  /// The largest physical object whose page size divides the granularity.
  std::size_t largest_piece_ = 0;

  Mutex mutex_;
  std::optional<MappingAbilities> abilities_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::level_zero
