#pragma once

#include <cstddef>
#include <map>
#include <optional>

#include "backends/custom/callbacks.hpp"
#include "backends/custom/types.hpp"

namespace streampool::custom {

/// Tracks reservations and mappings, so that the program's callbacks see only valid calls.
class Pages final : public engine::PageProvider {
 public:
  explicit Pages(const Callbacks& callbacks) : callbacks_(callbacks) {}

  std::size_t granularity() override { return callbacks_.ops().granularity; }

  std::optional<Address> reserve(std::size_t size, std::size_t alignment, Address hint) override;
  void unreserve(Extent reservation) override;

  std::optional<PageHandle> create(std::size_t size) override;
  void destroy(PageHandle page) override;

  bool maps_twice() override { return callbacks_.ops().maps_once == 0; }
  bool map(Extent where, PageHandle page, std::size_t offset) override;
  void unmap(Extent mappings) override;
  bool set_access(Extent mappings, Access access) override;
  Access access(Address address) override;

 private:
  struct Mapping {
    std::size_t size = 0;
    Access access = Access::kNone;
    /// Set by an `unmap` that failed later on, so that a retry skips it.
    bool is_unmapped = false;
  };
  using Mappings = std::map<Address, Mapping>;

  const Callbacks& callbacks_;
  Mutex mutex_;
  std::map<Address, std::size_t> reservation_sizes_ SP_GUARDED_BY(mutex_);
  Mappings mappings_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::custom
