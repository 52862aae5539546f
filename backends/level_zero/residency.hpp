#pragma once

#include <cstddef>
#include <map>

#include "backends/level_zero/hardware.hpp"
#include "backends/level_zero/types.hpp"

namespace streampool::level_zero {

/// False when the device has no room. A driver that lacks the call sees to residency by itself.
[[nodiscard]] bool make_resident(ze_context_handle_t context, const Device& device, Extent memory);

/// Keeps a context's device segments resident on its owner and on the owner's peers. A kernel
/// that finds a pointer in memory, and not among its arguments, needs that.
class Residency {
 public:
  explicit Residency(ze_context_handle_t context) : context_(context) {}

  /// False when a device has no room. The caller then frees the segment, which evicts it.
  [[nodiscard]] bool add_segment(const Device& owner, Extent segment);
  /// It is not kept resident, but other devices may be unable to reach it.
  void add_shared_segment(const Device& owner, Extent segment);
  /// Comes before the segment is freed.
  void remove_segment(const Device& owner, Address segment);

  /// Calls nest, since several backends may stand for one device.
  void add_peer(const Device& owner, const Device& peer);
  /// Memory must not be evicted while the peer has work that may use it.
  void remove_peer(const Device& owner, const Device& peer, bool may_evict);

  /// The owner of the segment at `address`, if that is another device and `user` cannot reach it.
  [[nodiscard]] const Device* owner_out_of_reach(const Device& user, Address address);

 private:
  using Segments = std::map<Address, std::size_t>;
  struct OwnerState {
    Segments segments;
    Segments shared_segments;
    std::map<const Device*, int> peers;
  };

  /// Ends a peer's residency, if it can. A driver may keep one residency for all parts of a root
  /// device, so it stays while the owner or one of its remaining peers is of that peer's root.
  void evict(const Device& owner, const Device& peer, Extent segment) noexcept SP_REQUIRES(mutex_);

  ze_context_handle_t context_;
  Mutex mutex_;
  std::map<const Device*, OwnerState> by_owner_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::level_zero
