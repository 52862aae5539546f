#pragma once

#include <cstddef>
#include <map>
#include <mutex>

#include "backends/level_zero/hardware.hpp"
#include "pool/units.hpp"

namespace streampool::level_zero {

/// Keeps a context's plain device memory resident on its owner and on the owner's peers. A kernel
/// that finds a pointer in memory, and not among its arguments, needs that.
class Residency {
 public:
  explicit Residency(ze_context_handle_t context) : context_(context) {}

  /// False when a device has no room. The caller then frees the block, which evicts it.
  [[nodiscard]] bool add_block(const Device& owner, engine::Extent block);
  /// Comes before the block is freed.
  void remove_block(const Device& owner, engine::Address block);

  /// Calls nest, since several backends may stand for one device.
  void add_peer(const Device& owner, const Device& peer);
  void remove_peer(const Device& owner, const Device& peer);

  /// The owner of the block at `address`, if that is another device and `user` is not its peer.
  [[nodiscard]] const Device* owner_out_of_reach(const Device& user, engine::Address address);

 private:
  struct Holdings {
    std::map<engine::Address, std::size_t> blocks;
    std::map<const Device*, int> peers;
  };

  ze_context_handle_t context_;
  std::mutex mutex_;
  std::map<const Device*, Holdings> by_owner_;
};

/// Ends a peer's residency, if it can. Parts of one root device are left alone: a driver may keep
/// one residency for them all.
void evict_from_peer(ze_context_handle_t context, const Device& owner, const Device& peer,
                     engine::Extent memory) noexcept;

}  // namespace streampool::level_zero
