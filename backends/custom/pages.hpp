#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <optional>

#include "backends/custom/callbacks.hpp"
#include "pool/provider/backend.hpp"

namespace streampool::custom {

/// Keeps its own books, so that the program's callbacks see only calls that are right.
class Pages final : public engine::PageProvider {
 public:
  explicit Pages(const Callbacks& callbacks) : callbacks_(callbacks) {}

  std::size_t granularity() override { return callbacks_.ops().granularity; }
  std::size_t recommended_granularity() override { return granularity(); }

  std::optional<engine::Address> reserve(std::size_t size, std::size_t alignment,
                                         engine::Address hint) override;
  void unreserve(engine::Extent reservation) override;

  std::optional<engine::PageHandle> create(std::size_t size) override;
  void destroy(engine::PageHandle page) override;

  bool maps_parts() override { return false; }
  bool map(engine::Extent where, engine::PageHandle page, std::size_t offset) override;
  void unmap(engine::Extent mappings) override;
  bool set_access(engine::Extent mappings, engine::Access access) override;
  engine::Access access(engine::Address address) override;

 private:
  struct Range {
    engine::Address start = 0;
    engine::Access access = engine::Access::kNone;
    /// By an `unmap` that then failed, and may be called again.
    bool is_unmapped = false;
  };
  /// By their ends, so that `upper_bound` finds the one that may hold an address.
  using Ranges = std::map<engine::Address, Range>;

  /// Throws unless whole mappings cover the extent.
  Ranges::iterator first_mapping_of(engine::Extent mappings);

  const Callbacks& callbacks_;
  std::mutex mutex_;
  Ranges reservations_;
  Ranges mappings_;
};

}  // namespace streampool::custom
