#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "pool/caching/caching_allocator.hpp"

namespace streampool::engine {

/// Host memory as an overflow heap sees it: no more than it may ever have, and only as pages.
class HostPageSupply final : public MemoryProvider {
 public:
  HostPageSupply(MemoryProvider& host, std::size_t bytes) : host_(host), bytes_(bytes) {}

  std::optional<Address> allocate(std::size_t /*size*/) override { return std::nullopt; }
  void deallocate(Extent /*memory*/) override {}
  MemoryInfo info() override;

 private:
  MemoryProvider& host_;
  const std::size_t bytes_;
};

/// A caching allocator of its own over host pages, which have addresses of the device. Once it
/// takes no more blocks, its pages can move to the device and back, and keep their addresses.
///
/// No block may lie on both sides, since CUDA's driver crashes in a copy across the seam. So pages
/// move in runs, each of which is all that its blocks tie together.
///
/// Moves need the caller to exclude one another, and all work on the heap's blocks.
class OverflowHeap {
 public:
  enum class Side : std::uint8_t { kHost, kDevice };

  /// `pool` is the core whose blocks it serves, and against whose quota device pages count.
  explicit OverflowHeap(CachingAllocator& pool);
  OverflowHeap(const OverflowHeap&) = delete;
  OverflowHeap& operator=(const OverflowHeap&) = delete;
  ~OverflowHeap();

  CachingAllocator& core() { return core_; }
  [[nodiscard]] std::size_t host_bytes() const { return core_.quota().reserved(); }
  [[nodiscard]] std::size_t device_bytes() { return core_.mapper().foreign_bytes(); }
  /// A page on its way counts, though it is on neither side.
  bool is_empty();
  /// With a move or a fill. Meanwhile no page goes back, since no fence covers those.
  [[nodiscard]] bool is_busy() const { return is_busy_; }
  bool has_address(Address address);

  /// Gives back all idle pages. Only those of the device count as released.
  Trimmed trim();
  /// The runs on that side. `blocks` are the live ones, by address.
  std::vector<Extent> runs_on(Side side, std::span<const Extent> blocks);
  /// The bytes of those of `blocks` that are in host pages.
  std::size_t bytes_on_host(std::span<const Extent> blocks);
  /// False, with nothing changed, if the memory is refused. If it throws, the run may be unusable.
  /// Its contents are kept, and `finish_work` puts them back.
  bool move(Extent run, Side side);
  /// Of all its pages. It blocks until that is done.
  void zero();
  /// Ends what a failure has left of those two.
  void finish_work();

 private:
  /// A page on its way.
  struct Move {
    Extent page;
    PageHeap::LoosePage target;
    /// Where the target is mapped to be written.
    Extent scratch;
  };

  QueueHandle queue();
  void set_busy(bool is_busy);
  bool create_targets(Extent run, Side side);
  bool copy_to_targets(PageHeap& pages);
  void finish_moves(PageHeap& pages);

  CachingAllocator& pool_;
  Backend& backend_;
  HostPageSupply supply_;
  const TrimPool trim_ = [this](std::size_t bytes) { return core_.trim(bytes); };
  CachingAllocator core_;

  std::optional<QueueHandle> queue_;
  std::vector<Move> moves_;
  /// Whether the targets of `moves_` have the contents, and the old pages have gone.
  bool are_targets_filled_ = false;
  std::atomic<bool> is_busy_{false};
};

}  // namespace streampool::engine
