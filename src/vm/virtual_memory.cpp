#include "streampool/virtual_memory.hpp"

#include <array>
#include <bit>
#include <string_view>
#include <tuple>
#include <utility>

#include "src/base/errors.hpp"
#include "src/vm/mapping_users.hpp"
#include "src/vm/states.hpp"

namespace streampool {
namespace detail {

/// Holds a mapping's addresses and its memory. Mapping itself tells the driver.
class MappingState {
 public:
  MappingState(std::shared_ptr<AddressRangeState> range, engine::Extent extent,
               std::shared_ptr<PhysicalMemoryState> memory)
      : range_(std::move(range)),
        memory_(std::move(memory)),
        extent_(extent),
        users_(memory_->device()->kind()) {
    range_->occupy(extent_, *memory_->device());
  }
  MappingState(const MappingState&) = delete;
  MappingState& operator=(const MappingState&) = delete;
  ~MappingState() { range_->vacate(extent_); }

  [[nodiscard]] const std::shared_ptr<DeviceState>& device() const { return memory_->device(); }
  [[nodiscard]] engine::Extent extent() const { return extent_; }
  MappingUsers& users() { return users_; }

 private:
  const std::shared_ptr<AddressRangeState> range_;
  const std::shared_ptr<PhysicalMemoryState> memory_;
  const engine::Extent extent_;
  MappingUsers users_;
};

}  // namespace detail

namespace {

using detail::Access;
using detail::MappingState;
using detail::pages_of;
using detail::translate_errors;

engine::Access to_engine(AccessMode mode) {
  using enum engine::Access;
  return detail::row_for("access mode", mode, std::array{kNone, kRead, kReadWrite});
}

AccessMode to_mode(engine::Access access) {
  if (access == engine::Access::kReadWrite) return AccessMode::read_write;
  return access == engine::Access::kRead ? AccessMode::read : AccessMode::none;
}

void check_inside(std::string_view whole, std::size_t whole_size, std::size_t start,
                  std::size_t size) {
  if (start > whole_size || size > whole_size - start) {
    detail::reject_argument("{} bytes from byte {} reach outside {}, which has {}", size, start,
                            whole, whole_size);
  }
}

/// The addresses that a mapping would take. Throws unless they and the memory fit together.
engine::Extent place(const AddressRange& range, std::size_t position, const PhysicalMemory& memory,
                     std::size_t offset, std::size_t size) {
  Access::state(range)->device()->check_is_own();
  detail::check_backend("the physical memory", memory.device().backend(), range.device().backend());
  const VirtualMemoryInfo info = virtual_memory_info(memory.device());
  detail::check_size("the mapping's size", size);
  detail::check_multiple("the mapping's size", size, info.minimum_granularity);
  detail::check_multiple("the position", position, info.minimum_granularity);
  detail::check_multiple("the offset", offset, info.minimum_granularity);
  check_inside("the address range", range.size(), position, size);
  check_inside("the physical memory", memory.size(), offset, size);
  if (size != memory.size() && !info.maps_parts) {
    detail::reject_unsupported(
        "{} maps physical memory only whole, not {} of its {} bytes from offset {}",
        memory.device().name(), size, memory.size(), offset);
  }
  const auto start = std::bit_cast<engine::Address>(range.data());
  // Another device, with a finer granularity, may have reserved it.
  detail::check_multiple("the range's address", start, info.minimum_granularity);
  return {start + position, size};
}

void check_tables(bool had_room, engine::Extent extent) {
  if (!had_room) {
    detail::throw_out_of_memory(
        "out of memory: the driver has no room for the page tables of {} bytes", extent.size);
  }
}

MappingState& mapped(const std::unique_ptr<MappingState>& state) {
  if (state == nullptr) {
    detail::reject_argument("the mapping is empty: it was unmapped, moved from or never mapped");
  }
  return *state;
}

engine::PageProvider& pages_for(const Device& device, const MappingState& mapping) {
  detail::check_backend("the device", device.backend(), mapping.device()->kind());
  return pages_of(*Access::state(device));
}

}  // namespace

VirtualMemoryInfo virtual_memory_info(const Device& device) {
  return translate_errors([&]() -> VirtualMemoryInfo {
    engine::PageProvider* const pages = Access::state(device)->memory_home().engine().pages();
    if (pages == nullptr) return {};
    return {.supported = true,
            .minimum_granularity = pages->granularity(),
            .recommended_granularity = pages->recommended_granularity(),
            .maps_parts = pages->maps_parts()};
  });
}

AddressRange::AddressRange(const Device& device, std::size_t size, void* hint)
    : state_(detail::make_state<detail::AddressRangeState>(Access::state(device), size,
                                                           std::bit_cast<engine::Address>(hint))) {}

Device AddressRange::device() const { return Access::handle<Device>(state_->device()); }

void* AddressRange::start() const noexcept {
  return std::bit_cast<void*>(state_->extent().address);
}

std::size_t AddressRange::size() const noexcept { return state_->extent().size; }

PhysicalMemory::PhysicalMemory(const Device& device, std::size_t size)
    : state_(detail::make_state<detail::PhysicalMemoryState>(Access::state(device), size)) {}

Device PhysicalMemory::device() const { return Access::handle<Device>(state_->device()); }

std::size_t PhysicalMemory::size() const noexcept { return state_->size(); }

Mapping::Mapping() noexcept = default;

Mapping::Mapping(const AddressRange& range, std::size_t position, const PhysicalMemory& memory,
                 AccessMode mode)
    : Mapping(range, position, memory, 0, memory.size(), mode) {}

// It delegates so that the destructor unmaps if setting access fails.
Mapping::Mapping(const AddressRange& range, std::size_t position, const PhysicalMemory& memory,
                 std::size_t offset, std::size_t size, AccessMode mode)
    : Mapping() {
  const engine::Extent extent = place(range, position, memory, offset, size);
  auto state = std::make_unique<MappingState>(Access::state(range), extent, Access::state(memory));
  translate_errors([&] {
    check_tables(pages_of(*state->device()).map(extent, Access::state(memory)->page(), offset),
                 extent);
  });
  state_ = std::move(state);
  if (mode != AccessMode::none) set_access(mode);
}

Mapping::Mapping(Mapping&& other) noexcept = default;

Mapping& Mapping::operator=(Mapping&& other) noexcept {
  Mapping replaced(std::move(other));
  std::swap(state_, replaced.state_);
  return *this;
}

Mapping::~Mapping() {
  detail::logging_failure("unmapping", [&] { unmap(); });
  // If that failed, work may still be using the memory: a leak is the lesser harm.
  std::ignore = state_.release();
}

void* Mapping::start() const noexcept {
  return state_ != nullptr ? std::bit_cast<void*>(state_->extent().address) : nullptr;
}

std::size_t Mapping::size() const noexcept { return state_ != nullptr ? state_->extent().size : 0; }

AccessMode Mapping::access() const {
  return access(Access::handle<Device>(mapped(state_).device()));
}

void Mapping::set_access(AccessMode mode) {
  set_access(mode, Access::handle<Device>(mapped(state_).device()));
}

AccessMode Mapping::access(const Device& device) const {
  const MappingState& state = mapped(state_);
  return to_mode(
      translate_errors([&] { return pages_for(device, state).access(state.extent().address); }));
}

void Mapping::set_access(AccessMode mode, const Device& device) {
  MappingState& state = mapped(state_);
  const engine::Access wanted = to_engine(mode);
  // No query where nothing can be taken away, as for every piece of a growing buffer.
  if (mode != AccessMode::read_write && mode < access(device)) state.users().await();
  translate_errors([&] {
    check_tables(pages_for(device, state).set_access(state.extent(), wanted), state.extent());
  });
}

void Mapping::record_use(const Queue& queue) {
  if (!mapped(state_).device()->is_inherited()) state_->users().add(queue);
}

void Mapping::unmap() {
  if (state_ != nullptr && state_->device()->is_inherited()) std::ignore = state_.release();
  if (state_ == nullptr) return;
  state_->users().await();
  translate_errors([&] { pages_of(*state_->device()).unmap(state_->extent()); });
  state_.reset();
}

}  // namespace streampool
