#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "pool/backend.hpp"
#include "pool/request.hpp"
#include "pool/settings.hpp"

namespace streampool::engine {

/// What a pool holds of the driver's: regions of addresses, and the pages behind them. A plain slab
/// is a region with one page. One thread at a time may use it; the counters are for any thread.
class Backing {
 public:
  Backing(Backend& backend, const Settings& settings);
  Backing(const Backing&) = delete;
  Backing& operator=(const Backing&) = delete;
  /// Pages that are still mapped stay so: blocks in them may be in use.
  ~Backing();

  /// Addresses to map pages into, with room for `shape`. Empty if the pool cannot map.
  std::optional<Extent> reserve_region(Shape shape);
  /// Maps at least `bytes` at the start of `gap`, or nothing.
  std::optional<Extent> map_pages(Extent gap, std::size_t bytes);
  std::optional<Extent> allocate_slab(Shape shape);

  /// The span of the pages that lie wholly in `extent`; empty if there are none.
  [[nodiscard]] Extent whole_pages(Extent extent) const;
  /// Gives back whole, adjacent pages that no queue uses. True if their region went with them.
  bool release(Extent pages);

  [[nodiscard]] std::optional<Extent> region_of(Address address) const;

  /// How much more the pool may take, by the limit and by the driver's last word.
  [[nodiscard]] std::size_t headroom() const;
  [[nodiscard]] std::size_t headroom_under_limit() const { return limit_ - reserved(); }
  void ask_driver_for_headroom();
  [[nodiscard]] MemoryInfo device_memory() const { return memory_.info(); }
  /// No larger request can ever be met.
  [[nodiscard]] std::size_t capacity() const;

  [[nodiscard]] std::size_t reserved() const { return reserved_.load(std::memory_order_relaxed); }
  [[nodiscard]] std::size_t peak_reserved() const { return peak_reserved_; }
  [[nodiscard]] std::uint64_t driver_calls() const { return driver_calls_; }

 private:
  struct Page {
    std::size_t size = 0;
    /// Empty for a plain slab.
    std::optional<PageHandle> handle;
  };

  [[nodiscard]] std::size_t next_page_size(std::size_t heap_size) const;
  bool prepare_to_grow(std::size_t bytes);
  bool map_page(Extent where);
  void add_page(Address address, Page page);

  MemoryProvider& memory_;
  /// Null if the pool does not map.
  PageProvider* const mapper_;
  const std::size_t granule_;
  const std::size_t limit_;
  const std::size_t device_bytes_;

  std::map<Address, std::size_t> regions_;
  std::map<Address, Page> pages_;

  std::size_t driver_free_ = 0;
  std::size_t grown_since_asking_ = 0;

  std::atomic<std::size_t> reserved_{0};
  std::atomic<std::size_t> peak_reserved_{0};
  std::atomic<std::uint64_t> driver_calls_{0};
};

}  // namespace streampool::engine
