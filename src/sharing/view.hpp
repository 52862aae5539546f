#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include "pool/base/mutex.hpp"
#include "pool/heap/region_map.hpp"
#include "src/runtime/region_owner.hpp"
#include "src/sharing/messages.hpp"

namespace streampool::sharing {

/// Throws where the device cannot share.
engine::SharingProvider& sharing_of(detail::DeviceState& device);

/// An exporter's span at addresses of this process. The imports that lie in one span share its
/// view: a page is mapped only whole, and may be far larger than a block.
class View final : public engine::Owner, public detail::RegionOwner {
 public:
  // These two throw unless the exporter vouches for the ticket.
  /// On the device that has the memory.
  static std::shared_ptr<View> open(const Ticket& ticket);
  static std::shared_ptr<View> open(const std::shared_ptr<detail::DeviceState>& device,
                                    const Ticket& ticket);

  using Key = std::tuple<const detail::DeviceState*, Secret, engine::Address, std::size_t,
                         std::uint64_t, engine::LegacyHandle>;

  /// Empty, for `open` to fill.
  View(std::shared_ptr<detail::DeviceState> device, Key key, const Layout& layout)
      : device_(std::move(device)),
        key_(std::move(key)),
        span_(layout.span),
        generation_(layout.generation) {}
  ~View() override;

  [[nodiscard]] const std::shared_ptr<detail::DeviceState>& device() const { return device_; }

  /// By the exporter's addresses.
  [[nodiscard]] engine::Extent span() const { return span_; }
  /// Whether it has the pages of a live block of the same exporter. Those that were mapped there
  /// after it was opened would have a later generation.
  [[nodiscard]] bool shows(const Layout& layout) const {
    return span_.address <= layout.span.address && layout.span.end() <= span_.end() &&
           layout.generation <= generation_;
  }

  /// Makes the exporter's block known to `block_at`, and returns its addresses here. Calls are
  /// counted.
  engine::Extent add_block(engine::Extent exported);
  void remove_block(engine::Extent block) noexcept;

  Home home_of(engine::Address /*address*/) override { return {MemoryKind::device, device_}; }
  std::optional<engine::Extent> block_at(engine::Address address) override;

 private:
  /// What the destructor has to undo.
  enum class Hold : std::uint8_t { kNothing, kSegment, kReservation };

  static std::shared_ptr<View> find_or_map(const std::shared_ptr<detail::DeviceState>& device,
                                           const Ticket& ticket);
  void open_segment(const Layout& layout);
  void map_pages(const Ticket& ticket, std::size_t size);
  void map_page(engine::SharedPage page, std::size_t size);
  void close();

  const std::shared_ptr<detail::DeviceState> device_;
  const Key key_;
  const engine::Extent span_;
  const std::uint64_t generation_;
  Hold hold_ = Hold::kNothing;
  engine::Extent extent_;
  std::vector<engine::PageHandle> pages_;
  std::size_t mapped_bytes_ = 0;

  engine::Mutex mutex_;
  std::multimap<engine::Address, std::size_t> blocks_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::sharing
