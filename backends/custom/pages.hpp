#pragma once

#include <cstddef>
#include <map>
#include <optional>

#include "backends/custom/callbacks.hpp"
#include "pool/base/mutex.hpp"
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
  struct Mapping {
    std::size_t size = 0;
    engine::Access access = engine::Access::kNone;
    /// By an `unmap` that then failed, and may be called again.
    bool is_unmapped = false;
  };
  using Mappings = std::map<engine::Address, Mapping>;

  const Callbacks& callbacks_;
  engine::Mutex mutex_;
  std::map<engine::Address, std::size_t> reservation_sizes_ SP_GUARDED_BY(mutex_);
  Mappings mappings_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::custom
