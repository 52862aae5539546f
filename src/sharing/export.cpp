// From a pointer to what another process needs.
#include <memory>
#include <optional>
#include <utility>

#include "pool/overflow/overflow_adaptor.hpp"
#include "pool/pause/pauser.hpp"
#include "src/base/errors.hpp"
#include "src/runtime/pool_manager.hpp"
#include "src/sharing/server.hpp"
#include "src/sharing/view.hpp"
#include "streampool/sharing.hpp"

namespace streampool {
namespace {

using detail::DeviceState;
using detail::ManagedPool;
using engine::Address;
using engine::Extent;

struct LiveBlock {
  std::shared_ptr<ManagedPool> pool;
  /// The pool that has its pages.
  std::shared_ptr<ManagedPool> holder;
  std::shared_ptr<DeviceState> device;
  Extent extent;
  /// The allocation, or the reserved addresses, in which it lies.
  Extent region;
  /// Empty in a segment.
  std::optional<engine::PeerPages::Run> pages;
};

LiveBlock find_block(Address address) {
  LiveBlock block{
      std::dynamic_pointer_cast<ManagedPool>(detail::PoolManager::instance().owner_of(address))};
  if (block.pool != nullptr) {
    block.device = block.pool->home().share();
    block.extent = block.pool->find_block(address).value_or(Extent{});
  }
  if (block.device == nullptr || !block.extent.contains(address)) {
    detail::throw_error(ErrorCode::invalid_pointer, "pointer {:#x} is in no live block of a pool",
                        address);
  }
  if (block.pool->kind() != MemoryKind::device) {
    detail::reject_argument(
        "wrong kind: only device memory can be exported, and {:#x} is {} memory", address,
        to_string(block.pool->kind()));
  }
  // For a pool over another's block, this is the other's.
  const std::optional<engine::RegionMap::Region> region = engine::RegionMap::find(address);
  if (region) block.holder = std::dynamic_pointer_cast<ManagedPool>(region->kept);
  if (block.holder == nullptr) {
    detail::reject_unsupported(
        "the block's pool is over the program's own memory, which cannot be exported");
  }
  block.holder->pauser().check_can_export();
  engine::OverflowAdaptor* const overflow = block.holder->stack().overflow();
  if (overflow != nullptr && overflow->holds(address)) {
    detail::reject_unsupported(
        "the block was allocated while the device had no room, and overflow cannot be exported");
  }
  block.region = region->extent;
  if (engine::PeerPages* const pages = block.device->engine().pages()) {
    block.pages = pages->run_under(block.extent);
  }
  return block;
}

sharing::Layout layout_of(const LiveBlock& block) {
  engine::SharingProvider& provider = sharing::sharing_of(*block.device);
  if (!block.pages) {
    return {block.extent, block.region, 0, provider.export_plain(block.region.address)};
  }
  if (!provider.exports_pages()) {
    detail::reject_unsupported("{} may not export mapped memory here: use a pool with mapping=off",
                               block.device->label());
  }
  return {block.extent, block.pages->span, block.pages->generation};
}

}  // namespace

std::string export_block(const void* pointer) {
  return detail::translate_errors([&] {
    const LiveBlock block = find_block(reinterpret_cast<Address>(pointer));
    const sharing::Layout layout = layout_of(block);
    sharing::Export entry{.lifetime = block.pool->lifetime_of(block.extent.address),
                          .device = block.device,
                          .ticket = {.pool = block.pool->number(),
                                     .layout = layout,
                                     .backend = static_cast<std::uint64_t>(block.device->kind()),
                                     .device = sharing::sharing_of(*block.device).uuid()}};
    block.holder->pauser().add_export(entry.lifetime);
    return encode(sharing::served_exports().add(std::move(entry)));
  });
}

LegacyIpcHandle legacy_ipc_handle(const void* pointer) {
  return detail::translate_errors([&] {
    const auto address = reinterpret_cast<Address>(pointer);
    const LiveBlock block = find_block(address);
    if (!block.device->traits().has_legacy_ipc) {
      detail::reject_unsupported("legacy IPC is CUDA's, and {:#x} is on {}", address,
                                 block.device->label());
    }
    if (block.pages) {
      detail::reject_unsupported(
          "legacy IPC does not take mapped memory, as at {:#x}: use a pool "
          "with mapping=off, or export_block",
          address);
    }
    return LegacyIpcHandle{layout_of(block).handle, address - block.region.address};
  });
}

}  // namespace streampool
