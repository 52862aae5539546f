#include "backends/level_zero/pages.hpp"

#include <algorithm>
#include <bit>
#include <vector>

namespace streampool::level_zero {
namespace {

std::vector<Piece> slice(const Page& page, std::size_t offset, std::size_t size) {
  std::vector<Piece> sliced;
  std::size_t start = 0;
  for (const Piece& piece : page.pieces) {
    const std::size_t from = std::max(offset, start);
    const std::size_t to = std::min(offset + size, start + piece.size);
    if (from < to) sliced.push_back({piece.physical, from - start, to - from});
    start += piece.size;
  }
  return sliced;
}

}  // namespace

std::unique_ptr<Pages> Pages::open(Context& context, const Device& device) {
  if (!has_virtual_memory(context.handle(), device)) return nullptr;
  return std::unique_ptr<Pages>(new Pages(context, device));
}

Pages::Pages(Context& context, const Device& device) : context_(context), device_(device) {
  granularity_ = page_size_for(engine::kMinPage);
  largest_piece_ = std::max(granularity_, engine::kMinPage);
  const std::size_t limit = std::min(device.allocation_cap, device.ledger.info().total_bytes);
  for (; largest_piece_ <= limit / 2; largest_piece_ *= 2) {
    const std::size_t page_size = page_size_for(2 * largest_piece_);
    if (page_size > std::max(granularity_, engine::kMinPage)) break;
    granularity_ = std::max(granularity_, page_size);
  }
}

std::size_t Pages::page_size_for(std::size_t size) const {
  std::size_t page_size = 0;
  ze().query_page_size(context_.handle(), device_.handle, size, &page_size);
  if (!std::has_single_bit(page_size)) {
    throw_driver_failure("the driver's page size, {}, is not a power of two", page_size);
  }
  return page_size;
}

std::optional<Extent> Pages::reserve_at_least(std::size_t size, Address hint) {
  std::size_t page_size = page_size_for(size);
  // Rounding up may lead to a larger page size again.
  while (size % page_size != 0) {
    size = engine::round_up(size, page_size);
    page_size = page_size_for(size);
  }
  const std::optional<Address> start =
      reserve_addresses(context_.handle(), size, hint % page_size == 0 ? hint : 0);
  return start ? std::optional(Extent{*start, size}) : std::nullopt;
}

void Pages::give_back(Extent reservation) {
  ze().unreserve.unless_exited(context_.handle(), to_pointer(reservation.address),
                               reservation.size);
}

std::optional<Address> Pages::reserve(std::size_t size, std::size_t alignment, Address hint) {
  if (size > engine::kMaxRequest) return std::nullopt;
  alignment = std::max(alignment, granularity_);
  std::optional<Extent> taken = reserve_at_least(size, hint);
  // The driver takes no alignment.
  if (taken && taken->address % alignment != 0) {
    give_back(*taken);
    taken = reserve_at_least(size + alignment, 0);
  }
  if (!taken) return std::nullopt;
  ScopeGuard reserving([&] { give_back(*taken); });
  const Address address = engine::round_up(taken->address, alignment);
  context_.reservations().add(*taken);
  reserving.dismiss();
  return address;
}

void Pages::unreserve(Extent reservation) {
  const Extent taken = context_.reservations().around(reservation.address);
  // First, since the addresses may be another thread's as soon as they are free.
  context_.reservations().remove(taken);
  ScopeGuard removing([&] { context_.reservations().add(taken); });
  give_back(taken);
  removing.dismiss();
}

std::optional<PageHandle> Pages::create(std::size_t size) {
  if (!context_.charges().try_charge(device_.ledger, size)) return std::nullopt;
  ScopeGuard charging([&] { context_.charges().refund(device_.ledger, size); });
  const PageHandle page = context_.pages().add(device_, size);
  charging.dismiss();
  ScopeGuard creating([&] { destroy(page); });
  std::vector<Piece>& pieces = to_page(page).pieces;
  pieces.reserve(size / largest_piece_ + 1);
  for (std::size_t made = 0; made < size; made += pieces.back().size) {
    ze_physical_mem_desc_t wanted{.stype = ZE_STRUCTURE_TYPE_PHYSICAL_MEM_DESC,
                                  .size = std::min(size - made, largest_piece_)};
    ze_physical_mem_handle_t physical = nullptr;
    if (!ze().create_physical.if_room(context_.handle(), device_.handle, &wanted, &physical)) {
      return std::nullopt;
    }
    pieces.push_back({physical, 0, wanted.size});
  }
  creating.dismiss();
  return page;
}

void Pages::destroy(PageHandle page) {
  Page& record = to_page(page);
  for (; !record.pieces.empty(); record.pieces.pop_back()) {
    ze().destroy_physical.unless_exited(context_.handle(), record.pieces.back().physical);
  }
  context_.charges().refund(record.owner.ledger, record.size);
  context_.pages().remove(page);
}

bool Pages::map(Extent where, PageHandle page, std::size_t offset) {
  const Page& source = to_page(page);
  if (offset > source.size || where.size > source.size - offset) {
    throw_invalid("{} bytes at offset {} pass the end of a page of {}", where.size, offset,
                  source.size);
  }
  const std::vector<Piece> pieces = slice(source, offset, where.size);
  const bool is_part = where.size != source.size;
  const bool is_second = context_.mappings().has_mapped(pieces);
  // A driver that cannot do these may not say so.
  if (is_part || is_second) {
    const std::optional<MappingAbilities> can = abilities();
    if (!can) return false;
    if (is_part && !can->maps_parts) {
      throw_unsupported("the Level Zero driver maps a page only whole");
    }
    if (is_second && !can->maps_twice) {
      throw_unsupported("the Level Zero driver maps a page at only one address at a time");
    }
  }
  context_.mappings().add(source.owner, context_.reservations().around(where.address), where,
                          pieces);
  return true;
}

std::optional<MappingAbilities> Pages::abilities() {
  const LockGuard lock(mutex_);
  if (!abilities_) abilities_ = probe_mapping(context_, device_);
  return abilities_;
}

}  // namespace streampool::level_zero
