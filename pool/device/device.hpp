#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "pool/base/mutex.hpp"
#include "pool/base/pool_group.hpp"
#include "pool/device/deferred_releases.hpp"
#include "pool/device/peer_pages.hpp"
#include "pool/order/family.hpp"
#include "pool/order/timeline_table.hpp"
#include "pool/provider/commands.hpp"

namespace streampool::engine {

class AsanView;
class SideQueue;

/// What a device's pools share: its backend, its timelines and its peers. Every call is
/// thread-safe. It outlives the pools of its whole family.
class Device {
 public:
  Device(std::unique_ptr<Backend> backend, Family& family);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  [[nodiscard]] Backend& backend() const { return *backend_; }
  [[nodiscard]] Family& family() const { return family_; }
  TimelineTable& timelines() { return timelines_; }
  /// To be used in place of the backend's own. Null where the device cannot map.
  PeerPages* pages() { return pages_ ? &*pages_ : nullptr; }
  DeferredReleases& releases() { return releases_; }
  /// The pools that draw on the same memory as one of this kind.
  PoolGroup& siblings(MemoryKind kind) { return is_host(kind) ? family_.host_pools() : pools_; }

  /// True only if all work that the whole family has been given so far is seen to be done.
  bool is_idle() { return family_.device_count() == 1 && timelines_.is_device_idle(); }

  /// Null unless the process has AddressSanitizer, and the host can touch memory of this kind.
  [[nodiscard]] AsanView* asan_view(MemoryKind kind) const;

  /// In `queue`'s order. For the host's timeline it blocks until the bytes are written.
  void fill(Extent memory, std::byte value, Timeline& queue);
  /// For a device that has commands.
  SideQueue& side_queue();

  /// Lets `peer` reach all this device's memory. False if the driver has no memory for its tables.
  bool add_peer(Device& peer);
  void remove_peer(Device& peer);
  bool has_peer(const Device& peer);

 private:
  QueueHandle own_queue();

  const std::unique_ptr<Backend> backend_;
  Family& family_;
  TimelineTable timelines_;
  std::optional<PeerPages> pages_;
  DeferredReleases releases_;
  PoolGroup pools_;
  /// Shared with the tasks that it gives to queues.
  std::shared_ptr<AsanView> asan_view_;

  Mutex mutex_;
  std::optional<QueueHandle> own_queue_ SP_GUARDED_BY(mutex_);
  std::unique_ptr<SideQueue> side_queue_ SP_GUARDED_BY(mutex_);
  std::vector<const Device*> peers_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::engine
