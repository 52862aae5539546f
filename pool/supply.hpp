#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>

#include "pool/backend.hpp"
#include "pool/backing.hpp"
#include "pool/cache_table.hpp"
#include "pool/central.hpp"
#include "pool/settings.hpp"
#include "pool/timeline_table.hpp"

namespace streampool::engine {

/// What a trim did, and what a later one may do.
struct Trimmed {
  std::size_t released_bytes = 0;
  std::size_t pending_bytes = 0;
};

/// What happens when a queue's cache and the quick look at the heap both miss: it tries one source
/// of memory after another, cheapest first. Call it with no lock held.
class Supply {
 public:
  /// Asks the device's other pools to give back about so many bytes.
  using TrimOthers = std::function<Trimmed(const Supply& asker, std::size_t bytes)>;

  Supply(Backend& backend, TimelineTable& timelines, const Settings& settings, Central& central,
         CacheTable& caches, TrimOthers trim_others);

  /// As `Central::take`, and ordered for `queue`. Null is out-of-memory.
  Block* obtain(const Request& request, Timeline& queue);

  /// Gives back at least `bytes` of idle memory, or all that there is.
  Trimmed trim(std::size_t bytes);

  /// How many bytes a queue may free before it records an event for others to wait on.
  [[nodiscard]] std::int64_t event_allowance() const {
    return event_allowance_.load(std::memory_order_relaxed);
  }
  void review_event_allowance();

  std::optional<Extent> region_of(Address address);
  [[nodiscard]] const Backing& backing() const { return backing_; }
  [[nodiscard]] std::uint64_t waits() const { return waits_; }

 private:
  enum class Drain : std::uint8_t { kLargeBlocks, kAllBlocks };

  void reclaim(Drain drain, const Timeline* except);
  Block* take(const Request& request, Timeline& queue);
  Block* take_by_waiting(const Request& request, Timeline& queue);
  void order(Block* blocks, const Claim& claim);
  Block* grow(const Request& request, Timeline& queue);
  std::optional<Extent> add_memory(Shape shape, std::optional<Heap::Growth> plan);
  Block* last_resort(const Request& request, Timeline& queue);
  std::size_t release_idle_pages(std::size_t bytes);
  std::size_t pending_bytes(const Timeline* except);

  std::atomic<std::int64_t> event_allowance_;
  std::atomic<bool> is_near_limit_{false};

  QueueProvider& queues_;
  TimelineTable& timelines_;
  const Settings settings_;
  Central& central_;
  CacheTable& caches_;
  const TrimOthers trim_others_;
  std::atomic<std::uint64_t> waits_{0};

  /// Held across slow driver calls, and so by no warm call. It is locked before any other lock.
  std::mutex backing_mutex_;
  Backing backing_;
};

}  // namespace streampool::engine
