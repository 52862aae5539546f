// From an address to a pool's block, by the slow ways.
#include <fmt/core.h>

#include <mutex>
#include <optional>
#include <string>

#include "pool/base/failure.hpp"
#include "pool/debug/debugger.hpp"
#include "pool/graph/table.hpp"
#include "pool/pool.hpp"

namespace streampool::engine {
namespace {

constexpr const char* kAlreadyFree = "is already free: a double free, or a use after free";

/// The address by which a pool knows one of the program's.
Address to_engine(const ExternalMemory* loan, Address address) {
  return loan != nullptr ? loan->to_shadow(address) : address;
}

}  // namespace

Block& Pool::any_block(Address address) {
  if (debugger_ != nullptr) {
    Block* const guarded = debugger_->find_live(address);
    if (guarded == nullptr) reject_pointer(address);
    return *guarded;
  }
  const Address known = to_engine(loan(), address);
  Block* block = BlockMap::find(known);
  if (!is_live_at(block, known)) block = supply_.unpooled().find(known);
  if (!is_live_at(block, known)) reject_pointer(address);
  return *block;
}

std::optional<Extent> Pool::find_block(Address address) {
  return graphs_->holds(address) ? graphs_->find_block(address) : find_own_block(address);
}

std::optional<Extent> Pool::find_own_block(Address address) {
  const std::optional<Extent> block = find_with_guards(address);
  return block && debugger_ != nullptr ? debugger_->inside(block->address) : block;
}

std::optional<Extent> Pool::find_with_guards(Address address) {
  const Address known = to_engine(loan(), address);
  const std::optional<RegionMap::Region> region = RegionMap::find(known);
  if (!region || region->owner != this) return std::nullopt;
  const auto describe = [&](const Block* block) -> std::optional<Extent> {
    if (block == nullptr || !block->is_live || known - block->address >= block->size) return {};
    return Extent{address - (known - block->address), block->requested};
  };

  // CentralHeap's lock keeps a block's record from going. The search is too long to hold it for.
  for (Address probe = known;
       (probe = BlockMap::nearest_entry(probe, region->extent.address)) != 0;) {
    const std::lock_guard lock(central_);
    const Block* const block = BlockMap::find(probe);
    if (block != nullptr && block->owner == this && block->address <= known) return describe(block);
    if (round_down(probe, kSlabStep) <= region->extent.address) break;
    probe = round_down(probe, kSlabStep) - 1;
  }
  const std::lock_guard lock(central_);
  return describe(supply_.unpooled().find(known));
}

// It leaves graphs alone: the caller has asked them, and may hold their lock.
void Pool::reject_pointer(Address address) {
  const std::optional<RegionMap::Region> region = RegionMap::find(to_engine(loan(), address));
  std::string cause = kAlreadyFree;
  Address named = address;
  if (!region) {
    cause = "is foreign: it does not come from this pool, or has long been freed";
  } else if (region->owner != this) {
    cause = "is foreign: it belongs to another pool";
  } else if (const std::optional<Extent> block = find_own_block(address)) {
    named = block->address;
    cause = address < named
                ? fmt::format("is {} bytes before the block at {:#x}", named - address, named)
                : fmt::format("is an interior pointer, {} bytes into the block at {:#x}",
                              address - named, named);
  }
  if (debugger_ != nullptr) {
    // Even if its memory has gone back since, or has become part of another block.
    const std::optional<AllocationRecord> freed = debugger_->record_of(address);
    if (freed && freed->free != nullptr && (!region || region->owner == this)) {
      cause = kAlreadyFree + describe_stacks(*freed);
    } else if (const auto outer = named != address ? debugger_->record_of(named) : std::nullopt) {
      cause += describe_stacks(*outer);
    }
  }
  throw Failure(Failure::Cause::kInvalidPointer, fmt::format("pointer {:#x} {}", address, cause));
}

}  // namespace streampool::engine
