#include "streampool/graph.hpp"

#include <string_view>
#include <utility>

#include "pool/graph/table.hpp"
#include "src/api/allocation.hpp"
#include "src/base/access.hpp"
#include "src/base/errors.hpp"
#include "src/runtime/pool_state.hpp"
#include "src/runtime/queue_state.hpp"

namespace streampool {
namespace detail {

class GraphMemoryState {
 public:
  explicit GraphMemoryState(const Pool& pool) : pool_(pool) {
    Access::state(pool)->device()->check_is_own();
  }
  GraphMemoryState(const GraphMemoryState&) = delete;
  GraphMemoryState& operator=(const GraphMemoryState&) = delete;
  ~GraphMemoryState() {
    logging_failure("dropping graph memory", [&] { table().let_go(heap_); });
  }

  [[nodiscard]] const Pool& pool() const { return pool_; }
  [[nodiscard]] ManagedPool& engine() const { return Access::state(pool_)->engine(); }
  [[nodiscard]] engine::GraphTable& table() const { return engine().graphs(); }
  [[nodiscard]] const engine::GraphTable::HeapPtr& heap() const { return heap_; }

 private:
  const Pool pool_;
  const engine::GraphTable::HeapPtr heap_ = engine::GraphTable::open();
};

}  // namespace detail

namespace {

using detail::Access;
using detail::translate_errors;

std::vector<GraphMemory::Block> to_blocks(const std::vector<engine::Extent>& extents) {
  std::vector<GraphMemory::Block> blocks;
  blocks.reserve(extents.size());
  for (const auto& [address, size] : extents) {
    blocks.push_back({reinterpret_cast<void*>(address), size});
  }
  return blocks;
}

}  // namespace

GraphMemory::GraphMemory(const Pool& pool)
    : state_(detail::make_state<detail::GraphMemoryState>(pool)) {}

Pool GraphMemory::pool() const { return state_->pool(); }

std::vector<GraphMemory::Block> GraphMemory::parts() const {
  return to_blocks(state_->table().chunks(*state_->heap()));
}

std::size_t GraphMemory::reserved_bytes() const {
  std::size_t bytes = 0;
  for (const Block& part : parts()) bytes += part.size;
  return bytes;
}

void* GraphMemory::allocate(std::size_t size, const Queue& queue, std::size_t alignment) const {
  if (!detail::needs_memory(size, alignment)) return nullptr;
  const detail::QueueState& user = *Access::state(queue);
  detail::ManagedPool& pool = state_->engine();
  const engine::GraphTable::HeapPtr& heap = state_->heap();
  const engine::Address address = translate_errors([&] {
    pool.check_serves(*user.device());
    const detail::ResolvedQueue on = user.resolve();
    return on.is_capturing ? pool.allocate(size, alignment, on.capturing(), heap)
                           : pool.allocate(size, alignment, on.timeline, heap);
  });
  return detail::block_or_throw(address, pool, size);
}

std::vector<GraphMemory::Block> GraphMemory::live_blocks() const {
  return to_blocks(state_->table().live_blocks(*state_->heap()));
}

void GraphMemory::restore(const std::vector<Block>& blocks) const {
  std::vector<engine::Extent> extents;
  extents.reserve(blocks.size());
  for (const Block& block : blocks) {
    extents.push_back(detail::checked_extent("a block", block.address, block.size));
  }
  translate_errors([&] { state_->table().restore(state_->heap(), std::move(extents)); });
}

Capture::Capture(const Device& device) : device_(device) {
  detail::DeviceState& state = *Access::state(device);
  if (state.backend().captures() == nullptr) {
    detail::reject_unsupported("{} cannot capture graphs", state.label());
  }
  translate_errors([&] { state.family().announce_capture(); });
}

Capture::Capture(const Queue& origin, const GraphMemory& memory) : Capture(origin.device()) {
  const detail::GraphMemoryState& state = *Access::state(memory);
  const detail::QueueState& queue = *Access::state(origin);
  state.engine().check_serves(*queue.device());
  engine::Timeline& whole_device = queue.device()->engine().timelines().whole_device();
  state.table().announce(
      state.heap(),
      {queue.handle(), queue.timeline() != nullptr ? *queue.timeline() : whole_device});
  route_ = {origin, memory};
}

Capture::~Capture() {
  if (Access::state(device_)->is_inherited()) return;
  constexpr std::string_view kDoing = "ending a capture's announcement";
  detail::logging_failure(kDoing, [&] {
    if (!route_) return;
    const detail::GraphMemoryState& state = *Access::state(route_->memory);
    state.table().withdraw(state.heap(), Access::state(route_->origin)->handle());
  });
  detail::logging_failure(kDoing, [&] { Access::state(device_)->family().withdraw_capture(); });
}

}  // namespace streampool
