#include "backends/sim/memory.hpp"

#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <bit>

#include "backends/sim/prices.hpp"

namespace streampool::sim {

using Mapping = AddressSpace::Mapping;

std::optional<Address> Memory::Segments::allocate(std::size_t size) {
  require(size != 0 && size % engine::kMinAlignment == 0,
          "an allocation is a multiple of 256 bytes");
  const std::optional<PageHandle> page = store().create(size);
  if (!page) return std::nullopt;
  const std::size_t alignment = size % kGranule == 0 ? kGranule : engine::kMinAlignment;
  const std::optional<Address> start = memory_.space_.reserve(store().owner(), size, alignment, 0);
  if (start) {
    memory_.space_.map({{*start, size}, *page, store().owner(), kind_});
    memory_.charge(prices::of_segment(kind_, size).allocate.of(size));
  } else {
    store().destroy(*page);
  }
  return start;
}

void Memory::Segments::deallocate(Extent memory) {
  const Mapping mapping = memory_.space_.mappings_under({memory.address, 1}).front();
  require(mapping.segment_kind == kind_, "memory is freed as the kind that it was allocated as");
  require(mapping.owner == store().owner(), "the memory is another device's");
  require(mapping.where.address == memory.address && mapping.where.size == memory.size,
          "only a whole allocation can be freed");
  if (blocks_to_deallocate()) memory_.scheduler_.synchronize_all(memory_.holder_);
  memory_.observe_and_unmap(memory);
  store().destroy(mapping.page);
  memory_.space_.unreserve(memory);
  memory_.charge(prices::of_segment(kind_, memory.size).deallocate.of(memory.size));
}

Memory::Memory(DeviceId holder, const Hardware& hardware, BackingStore& host_store,
               Scheduler& scheduler)
    : holder_(holder),
      hardware_(hardware),
      host_store_(host_store),
      scheduler_(scheduler),
      store_({host_store.owner().family, holder.memory_id()}, hardware.memory_bytes) {}

engine::MemoryProvider* Memory::of(MemoryKind kind) {
  if (kind == MemoryKind::kDevice) return this;
  if (engine::is_host(kind)) return kind == MemoryKind::kHost ? &host_ : &write_combined_;
  if (!hardware_.has_shared_memory) return nullptr;
  return kind == MemoryKind::kShared ? &shared_ : &read_only_shared_;
}

std::optional<Address> Memory::reserve(std::size_t size, std::size_t alignment, Address hint) {
  require(size != 0 && size % kGranule == 0, "a reservation is a multiple of the granularity");
  if (size > hardware_.largest_reservation) return std::nullopt;
  return space_.reserve(store_.owner(), size, std::max(alignment, kGranule), hint);
}

std::optional<PageHandle> Memory::create(std::size_t size) {
  require(size != 0 && size % kGranule == 0, "a page is a multiple of the granularity");
  scheduler_.advance_clock(hardware_.time_to_create);
  const std::optional<PageHandle> page = store_.create(size);
  if (page) charge(prices::kCreate.of(size));
  return page;
}

std::optional<PageHandle> Memory::create_on_host(std::size_t size) {
  require(size != 0 && size % kGranule == 0, "a page is a multiple of the granularity");
  const std::optional<PageHandle> page = host_store_.create(size);
  if (page) charge(prices::kCreateOnHost.of(size));
  return page;
}

void Memory::destroy(PageHandle page) {
  BackingStore& store = store_of(page);
  const std::size_t size = store.size_of(page);
  store.destroy(page);
  charge(prices::kDestroy.of(size));
}

bool Memory::map(Extent where, PageHandle page, std::size_t offset) {
  require(where.size == store_of(page).size_of(page) && offset == 0,
          "only a whole page can be mapped");
  require(where.address % kGranule == 0, "a mapping lies on the granularity");
  require(hardware_.maps_twice || !space_.is_mapped(page), "this device maps a page only once");
  space_.map({where, page, store_.owner()});
  charge(prices::kMap);
  return true;
}

std::ptrdiff_t Memory::count_pages(Extent mappings) {
  const std::vector<Mapping> pages = space_.mappings_under(mappings);
  for (const Mapping& page : pages) require(!page.segment_kind, "a segment is not a mapping");
  return std::ssize(pages);
}

void Memory::observe_and_unmap(Extent mappings) {
  if (on_unmap_) on_unmap_(mappings);
  space_.unmap(mappings);
}

void Memory::unmap(Extent mappings) {
  const std::ptrdiff_t pages = count_pages(mappings);
  observe_and_unmap(mappings);
  charge(prices::kUnmap * pages);
}

bool Memory::set_access(Extent mappings, Access access) {
  const std::ptrdiff_t pages = count_pages(mappings);
  space_.set_access(store_.owner(), mappings, access);
  charge(prices::kSetAccess * pages);
  return true;
}

Access Memory::access(Address address) {
  return access_to(space_.mappings_under({address, 1}).front());
}

engine::DeviceUuid Memory::uuid() {
  return std::bit_cast<engine::DeviceUuid>(std::array<std::uint64_t, 2>{holder_.memory_id(), 0});
}

engine::SharedPage Memory::export_page(PageHandle page) {
  engine::UniqueFd token(eventfd(0, EFD_CLOEXEC));
  require(token.is_open(), "an exported page takes a file descriptor");
  return {std::move(token), store_.size_of(page)};
}

std::optional<PageHandle> Memory::import_page(engine::SharedPage page, std::size_t size) {
  require(page.file.is_open() && page.position == size, "only a whole page can be imported");
  return store_.create_imported(size);
}

void Memory::set_peer_access(DeviceId device, DeviceId owner, bool is_enabled) {
  const LockGuard lock(mutex_);
  if (is_enabled) {
    require(devices_and_peers_.emplace(device, owner).second, "peer access is enabled already");
  } else {
    require(devices_and_peers_.erase({device, owner}) != 0, "peer access is not enabled");
  }
}

bool Memory::has_peer_access(Owner owner) {
  const LockGuard lock(mutex_);
  return std::ranges::any_of(devices_and_peers_, [&](const auto& pair) {
    return pair.second.memory_id() == owner.memory_id;
  });
}

Access Memory::access_to(const Mapping& mapping) {
  if (!mapping.segment_kind) return mapping.granted_to(store_.owner());
  if (mapping.owner.family != store_.owner().family) return Access::kNone;
  if (mapping.owner == store_.owner() || engine::is_host(*mapping.segment_kind)) {
    return Access::kReadWrite;
  }
  const bool reaches = mapping.segment_kind == MemoryKind::kDevice ? has_peer_access(mapping.owner)
                                                                   : hardware_.has_shared_memory;
  return reaches ? Access::kReadWrite : Access::kNone;
}

Access Memory::copy_access_to(const Mapping& mapping) {
  if (mapping.owner.family != store_.owner().family) return access_to(mapping);
  if (mapping.segment_kind) return Access::kReadWrite;
  return std::max(access_to(mapping), mapping.granted_to(mapping.owner));
}

std::vector<Extent> Memory::physical(Extent addresses) {
  std::vector<Extent> parts;
  for (const Mapping& mapping : space_.mappings_under(addresses)) {
    require(access_to(mapping) == Access::kReadWrite, "the address cannot be written");
    const Address start = std::max(addresses.address, mapping.where.address);
    parts.push_back({static_cast<Address>(mapping.page) + (start - mapping.where.address),
                     std::min(addresses.end(), mapping.where.end()) - start});
  }
  return parts;
}

}  // namespace streampool::sim
