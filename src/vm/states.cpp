#include "src/vm/states.hpp"

#include <functional>
#include <optional>
#include <utility>

#include "pool/base/address_map.hpp"
#include "pool/base/scope_guard.hpp"
#include "src/base/errors.hpp"

namespace streampool::detail {
namespace {

using engine::Address;
using engine::Extent;

Extent reserve(DeviceState& device, std::size_t size, Address hint) {
  engine::PageProvider& pages = pages_of(device);
  check_size("the range's size", size);
  check_multiple("the range's size", size, pages.granularity());
  check_multiple("the hint", hint, pages.granularity());
  if (hint + size < hint) {
    reject_argument("overflow: {} bytes at the hint {:#x} pass the last address", size, hint);
  }
  const std::size_t alignment = hint != 0 ? pages.granularity() : pages.recommended_granularity();
  return reserve_addresses(pages, size, alignment, hint);
}

engine::PageHandle create(DeviceState& device, std::size_t size) {
  engine::PageProvider& pages = pages_of(device);
  check_size("the physical memory's size", size);
  check_multiple("the physical memory's size", size, pages.granularity());
  engine::Device& home = device.memory_home().engine();
  std::optional<engine::PageHandle> page = pages.create(size);
  if (!page && size <= home.backend().memory().info().total_bytes &&
      home.siblings(engine::MemoryKind::kDevice).trim(size, nullptr).released_bytes != 0) {
    page = pages.create(size);
  }
  if (!page) {
    const engine::MemoryInfo info = home.backend().memory().info();
    throw_out_of_memory(
        "out of memory: asked for {} bytes of physical memory; the device has {} free of {}", size,
        info.free_bytes, info.total_bytes);
  }
  return *page;
}

}  // namespace

engine::PageProvider& pages_of(DeviceState& device) {
  engine::PageProvider* const pages = device.memory_home().engine().pages();
  if (pages == nullptr) {
    reject_unsupported("{} does not support virtual memory", device.backend().name());
  }
  return *pages;
}

Extent reserve_addresses(engine::PageProvider& pages, std::size_t size, std::size_t alignment,
                         Address hint) {
  const std::optional<Address> start = pages.reserve(size, alignment, hint);
  if (!start) {
    throw_out_of_memory("out of addresses: the driver refused to reserve {} bytes", size);
  }
  return {*start, size};
}

void check_multiple(std::string_view what, std::size_t value, std::size_t granularity) {
  if (value % granularity != 0) {
    reject_argument("{}, {}, is not a multiple of the granularity, {}", what, value, granularity);
  }
}

void check_size(std::string_view what, std::size_t size) {
  if (size == 0) reject_argument("{} is 0", what);
  if (size > engine::kMaxRequest) {
    reject_argument("size overflow: {}, {}, is more than 64 TiB", what, size);
  }
}

void check_backend(std::string_view what, Backend found, Backend expected) {
  if (found != expected) {
    reject_argument("{} belongs to another backend: {}, not {}", what, to_string(found),
                    to_string(expected));
  }
}

AddressRangeState::AddressRangeState(std::shared_ptr<DeviceState> device, std::size_t size,
                                     Address hint)
    : device_(std::move(device)), extent_(reserve(*device_, size, hint)) {
  engine::ScopeGuard reserving([&] { pages_of(*device_).unreserve(extent_); });
  engine::RegionMap::add(extent_, *this);
  reserving.dismiss();
}

AddressRangeState::~AddressRangeState() {
  engine::RegionMap::remove(extent_.address, *this);
  logging_failure("freeing an address range", [&] { pages_of(*device_).unreserve(extent_); });
}

void AddressRangeState::occupy(Extent part, DeviceState& owner) {
  const engine::LockGuard lock(mutex_);
  const auto other = engine::at_or_before(parts_, part.end() - 1);
  if (other != parts_.end() && part.overlaps({other->first, other->second.size})) {
    reject_argument("{} bytes at position {} overlap the mapping of {} bytes at position {}",
                    part.size, part.address - extent_.address, other->second.size,
                    other->first - extent_.address);
  }
  parts_.emplace(part.address, Part{part.size, &owner});
}

void AddressRangeState::vacate(Extent part) noexcept {
  const engine::LockGuard lock(mutex_);
  parts_.erase(part.address);
}

void AddressRangeState::set_block_size(std::size_t size) {
  const engine::LockGuard lock(mutex_);
  block_size_ = size;
}

AddressRangeState::Parts::const_iterator AddressRangeState::part_at(Address address) const {
  return engine::find_containing(parts_, address, std::mem_fn(&Part::size));
}

RegionOwner::Home AddressRangeState::home_of(Address address) {
  const engine::LockGuard lock(mutex_);
  const auto part = part_at(address);
  return {MemoryKind::device, part != parts_.end() ? part->second.owner->share() : nullptr};
}

std::optional<Extent> AddressRangeState::block_at(Address address) {
  const engine::LockGuard lock(mutex_);
  const auto part = part_at(address);
  if (part == parts_.end()) return std::nullopt;
  return block_size_ ? Extent{extent_.address, *block_size_}
                     : Extent{part->first, part->second.size};
}

PhysicalMemoryState::PhysicalMemoryState(std::shared_ptr<DeviceState> device, std::size_t size)
    : device_(std::move(device)), page_(create(*device_, size)), size_(size) {}

PhysicalMemoryState::~PhysicalMemoryState() {
  logging_failure("freeing physical memory", [&] { pages_of(*device_).destroy(page_); });
}

}  // namespace streampool::detail
