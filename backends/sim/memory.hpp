#pragma once

#include <cstddef>
#include <functional>
#include <limits>
#include <map>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "backends/sim/address_space.hpp"
#include "pool/backend.hpp"

namespace streampool::sim {

struct Hardware {
  std::size_t memory_bytes = 80 * engine::kGiB;
  bool can_map = true;
  std::size_t largest_reservation = std::numeric_limits<std::size_t>::max();
};

/// Keeps a driver's books, by CUDA's rules, and refuses any call that breaks them.
class Memory final : public engine::MemoryProvider, public engine::PageProvider {
 public:
  using Address = engine::Address;
  using Extent = engine::Extent;

  explicit Memory(const Hardware& hardware) : hardware_(hardware) {}
  ~Memory() override;

  std::optional<Address> allocate(std::size_t size) override;
  void deallocate(Extent memory) override;
  engine::MemoryInfo info() override;

  std::size_t granularity() override { return kGranule; }
  std::size_t recommended_granularity() override { return kGranule; }
  std::optional<Address> reserve(std::size_t size, std::size_t alignment, Address hint) override;
  void unreserve(Extent reservation) override;
  std::optional<engine::PageHandle> create(std::size_t size) override;
  void destroy(engine::PageHandle page) override;
  bool maps_parts() override { return false; }
  bool map(Extent where, engine::PageHandle page, std::size_t offset) override;
  void unmap(Extent mappings) override;
  bool set_access(Extent mappings, engine::Access access) override;
  engine::Access access(Address address) override;

  /// The physical bytes behind some addresses, on a scale on which no position is ever used twice.
  /// Throws unless all of them can be written.
  std::vector<Extent> physical(Extent addresses);
  /// `observer` hears of addresses just before this device unmaps them.
  void on_unmap(std::function<void(Extent)> observer) { on_unmap_ = std::move(observer); }
  /// Addresses that this device has reserved or allocated.
  std::size_t address_bytes();

 private:
  static constexpr std::size_t kGranule = 2 * engine::kMiB;

  const Hardware hardware_;
  AddressSpace& space_ = AddressSpace::instance();
  std::function<void(Extent)> on_unmap_;

  std::mutex mutex_;
  std::size_t used_bytes_ = 0;
  std::map<engine::PageHandle, std::size_t> page_sizes_;
};

}  // namespace streampool::sim
