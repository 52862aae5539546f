#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "pool/base/mutex.hpp"
#include "pool/provider/backend.hpp"

namespace streampool::engine {

/// A device's pages. Its peers get the same access as it has to all that it maps, now or later.
class PeerPages final : public PageProvider {
 public:
  explicit PeerPages(PageProvider& own) : own_(own) {}

  /// False, with nothing changed, when the driver has no memory for its tables.
  bool add_peer(PageProvider& peer);
  void remove_peer(PageProvider& peer);

  /// Whole, adjacent mappings.
  struct Run {
    Extent span;
    /// Changes if any of them is made anew.
    std::uint64_t generation = 0;
  };
  /// The shortest that covers `memory`. Empty unless all of that is mapped.
  std::optional<Run> run_under(Extent memory);
  /// Visits the mapping that starts at `address`, which stays meanwhile. False if there is none.
  bool visit_mapping(Address address, const std::function<void(PageHandle, std::size_t)>& visit);

  std::size_t granularity() override { return own_.granularity(); }
  std::size_t recommended_granularity() override { return own_.recommended_granularity(); }
  std::optional<Address> reserve(std::size_t size, std::size_t alignment, Address hint) override {
    return own_.reserve(size, alignment, hint);
  }
  void unreserve(Extent reservation) override { own_.unreserve(reservation); }
  std::optional<PageHandle> create(std::size_t size) override { return own_.create(size); }
  bool has_host_pages() override { return own_.has_host_pages(); }
  std::optional<PageHandle> create_on_host(std::size_t size) override {
    return own_.create_on_host(size);
  }
  void destroy(PageHandle page) override { own_.destroy(page); }
  bool maps_parts() override { return own_.maps_parts(); }
  bool maps_twice() override { return own_.maps_twice(); }
  Access access(Address address) override { return own_.access(address); }

  bool map(Extent where, PageHandle page, std::size_t offset) override;
  void unmap(Extent mappings) override;
  bool set_access(Extent mappings, Access access) override;

 private:
  struct Mapping {
    std::size_t size = 0;
    PageHandle page{};
    /// Counts up through the whole process.
    std::uint64_t number = 0;
    Access access = Access::kNone;
  };
  using Mappings = std::map<Address, Mapping>;

  void revoke(PageProvider& peer, Mappings::const_iterator end) SP_REQUIRES(mutex_);

  PageProvider& own_;
  Mutex mutex_;
  Mappings mappings_ SP_GUARDED_BY(mutex_);
  std::vector<PageProvider*> peers_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::engine
