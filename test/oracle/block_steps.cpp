// Steps on blocks. The program orders its own work no more than the guarantees ask.
#include <algorithm>
#include <string>
#include <utility>

#include "src/base/memory_kind.hpp"
#include "src/runtime/device_state.hpp"
#include "test/oracle/machine.hpp"

namespace streampool::oracle {
namespace {

using engine::EventHandle;

void* pointer_to(const BlockRecord& block) { return reinterpret_cast<void*>(block.extent.address); }

bool is_served_by(const PoolRecord& pool, const Lane& lane) {
  return is_pinned(pool.kind) || std::cmp_equal(pool.device, lane.device);
}

// A synchronous free is one on the framework's queue that allocated the block, while that lasts.
bool is_frameworks_free(const BlockRecord& block, const Lane* lane, bool is_sync) {
  return lane != nullptr && lane->framework != 0 &&
         (is_sync ? lane->framework == block.framework : lane->device == block.device);
}

// `queue` is null for a synchronous free.
void deallocate_block(const BlockRecord& block, const Queue* queue, bool names_pool) {
  void* const pointer = pointer_to(block);
  const std::optional<Pool> handle = names_pool ? block.pool->handle() : std::nullopt;
  if (queue == nullptr) return handle ? handle->deallocate_sync(pointer) : deallocate_sync(pointer);
  handle ? handle->deallocate(pointer, *queue) : deallocate(pointer, *queue);
}

}  // namespace

void Machine::touch(const BlockRecord& block, const Lane& lane, bool is_declared) {
  if (block.pool->is_paused) return;
  oracle_.consult([&] {
    driver_of(lane).submit(lane.native, [] {});
    oracle_.bytes.touch(block.extent, actor_of(lane), is_declared);
  });
}

// By default only a pool that cannot grow may make a queue wait.
bool Machine::may_be_made_to_wait(const PoolRecord& pool, std::size_t size) {
  if (pool.knobs.find("max_pending=") != std::string::npos) {
    return pool.knobs.find("max_pending=none") == std::string::npos;
  }
  return may_lack_room(pool, size);
}

bool Machine::may_lack_room(const PoolRecord& pool, std::size_t size) {
  if (is_spread_ || oracle_.has_seen_fault || pool.way != Way::kUsual) return true;
  std::size_t room = 0;
  oracle_.consult([&] {
    sim::Device& device = *devices_.at(pool.device).simulated;
    room = std::min(engine::less_or_zero(pool.limit, oracle_.bytes.bytes_of(pool.number)),
                    device.memory_of(detail::to_engine(pool.kind))->info().free_bytes);
  });
  // A pool may grow for a window, and only then be refused its addresses.
  const std::size_t growths = devices_.at(pool.device).way == Way::kFewAddresses ? 2 : 1;
  // With a page for rounding, and another for alignment.
  return room < growths * (size + (2 * engine::kMinPage));
}

void Machine::note_allocation_in_capture(PoolRecord& pool, const Lane& lane, std::size_t size) {
  pool.has_met_capture = true;
  if (lane.framework != 0 && may_lack_room(pool, std::max(size, engine::kMinPage))) {
    pool.has_lacked_room_in_capture = true;
  }
}

// `lane` is null for a synchronous allocation.
void Machine::check_new_block(BlockRecord& block, const Lane* lane) {
  PoolRecord& pool = *block.pool;
  const Actor actor = lane == nullptr ? Order::kHost : actor_of(*lane);
  block.graph = oracle_.order.graph_of(actor);
  const bool follows_its_stream =
      lane != nullptr && lane->framework != 0 && pool.has_lacked_room_in_capture;
  oracle_.bytes.allocate(
      block.extent, actor, block.framework,
      follows_its_stream ? oracle_.order.real_actor(lane->device, lane->native) : actor);
  if (block.extent.address % std::max(block.alignment, default_alignment) != 0) {
    throw Finding("a block is not aligned");
  }
  if (!is_spread_) {
    pool.largest_reserved = std::max(pool.largest_reserved, oracle_.bytes.bytes_of(pool.number));
  }
}

void Machine::allocate(const Step& step) {
  PoolRecord* const pool = pools_.at(step.pool);
  const Slot<BlockRecord>::Hold block = blocks_.at(step.block).take();
  if (pool == nullptr || block == nullptr || block->pool != nullptr) return;
  const bool is_sync = step.way == Way::kSync;
  const Slot<Lane>::Hold lane = share_lane(step.queue);
  if (!is_sync && (lane == nullptr || !is_served_by(*pool, *lane))) return;
  if (pool->is_paused) return allocate_while_paused(*pool, step, lane.get());
  if (!is_sync && lane->is_capturing) note_allocation_in_capture(*pool, *lane, step.size);
  const Framework framework = is_sync ? 0 : lane->framework;

  const std::size_t alignment = step.other != 0 ? step.other : default_alignment;
  void* pointer = nullptr;
  const Outcome outcome = call(
      [&] {
        const std::optional<Pool> handle = pool->handle();
        if (!handle) return;
        pointer = is_sync ? handle->allocate_sync(step.size, alignment)
                          : handle->allocate(step.size, *lane->queue, alignment);
      },
      {.pool = pool->number,
       .limit = pool->limit,
       .overflow = pool->overflow,
       .allocator = is_sync ? engine::QueueHandle{} : lane->native,
       .framework = framework,
       .may_wait = may_be_made_to_wait(*pool, step.size)});
  if (outcome == Outcome::kOutOfMemory) audit_out_of_memory(*pool, step.size, alignment);
  if (pointer == nullptr) return;
  if (is_sync || !lane->is_capturing)
    audit_overflow(*pool, reinterpret_cast<Address>(pointer), step.size, alignment);

  ++pool->allocations;
  *block = {.pool = pool,
            .extent = {reinterpret_cast<Address>(pointer), step.size},
            .alignment = alignment,
            .origin = step.queue,
            .device = is_sync ? 0 : lane->device,
            .framework = framework};
  oracle_.consult([&] { check_new_block(*block, is_sync ? nullptr : lane.get()); });
  if (is_sync || step.touches == 0) return;
  touch(*block, *lane);
  block->written = driver_of(*lane).record(lane->native, EventHandle::kNone);
  block->writer = {step.queue, actor_of(*lane)};
  block->is_writer_promised = lane->way != Way::kRaw && lane->way != Way::kPerThread;
}

bool Machine::declare(BlockRecord& block, const Lane& lane) {
  if (lane.is_capturing) block.pool->has_met_capture = true;
  return call([&] { record_use(pointer_to(block), *lane.queue); }) == Outcome::kDone;
}

void Machine::use(const Step& step) {
  const Slot<BlockRecord>::Hold block = blocks_.at(step.block).take();
  if (block == nullptr || block->pool == nullptr) return;
  if (step.verb == Verb::kTag) {
    call([&] {
      if (const auto handle = block->pool->handle()) handle->set_tag(pointer_to(*block), "a tag");
    });
    return;
  }
  const Slot<Lane>::Hold lane = share_lane(step.queue);
  if (lane == nullptr) return;
  if (step.way == Way::kUndeclared) return use_undeclared(*block, *lane);
  const bool is_in_reach = is_served_by(*block->pool, *lane) ||
                           block->pool->kind != MemoryKind::device || are_peers_enabled_;
  if (!is_in_reach || !declare(*block, *lane)) return;
  touch(*block, *lane);
  block->declared.push_back({step.queue, actor_of(*lane)});
}

// Any queue of the device may work on a framework's block. Captured work may only on the blocks of
// its own capture, and no other work may on those.
void Machine::use_undeclared(BlockRecord& block, const Lane& lane) {
  if (block.framework == 0 || lane.device != block.device) return;
  oracle_.consult([&] {
    const Order& order = oracle_.order;
    const GraphNumber present = order.is_being_captured(block.graph) ? block.graph : 0;
    if (order.graph_of(actor_of(lane)) != present) return;
    touch(block, lane, /*is_declared=*/false);
    block.has_undeclared_work = true;
    ++tally_.undeclared_uses;
  });
}

// For a free that promises nothing of such work. False if the program cannot wait now.
bool Machine::await_undeclared_work(const BlockRecord& block) {
  const auto capturing = capturing_.share();
  if (gate_ != nullptr || capturing == nullptr || capturing->announcement) return false;
  detail::await_whole_device(devices_.at(static_cast<std::size_t>(block.device)).driver->queues());
  return true;
}

// False if there is no way to.
bool Machine::order_after_writer(BlockRecord& block, const Lane& lane, Way way) {
  if (block.written == EventHandle::kNone) return true;
  const Slot<Lane>::Hold home = share_lane(block.writer.lane);
  bool is_ordered = false;
  bool can_wait = false;
  bool is_at_home = false;
  oracle_.consult([&] {
    Order& order = oracle_.order;
    const Actor writer = block.writer.actor;
    const GraphNumber graph = order.graph_of(actor_of(lane));
    can_wait = order.graph_of(writer) == graph;
    // A graph holds what its work touches, whoever frees it.
    is_ordered = writer == actor_of(lane) || writer == order.real_actor(lane.device, lane.native) ||
                 (order.graph_of(writer) != 0 && !can_wait);
    is_at_home = home != nullptr && writer == actor_of(*home);
  });
  if (is_ordered) return true;
  if (is_at_home && (way == Way::kDeclared || !can_wait)) return declare(block, *home);
  if (!can_wait) return false;
  if (is_at_home && way != Way::kHiddenWait) {
    return call([&] { lane.queue->wait(*home->queue); }) == Outcome::kDone;
  }
  driver_of(lane).wait(lane.native, block.written);
  return true;
}

bool Machine::order_host_after_writer(const BlockRecord& block) {
  if (block.written == EventHandle::kNone || block.graph != 0 || block.is_writer_promised) {
    return true;
  }
  if (gate_ != nullptr) return false;
  devices_.at(block.pool->device).driver->queues().await(block.written);
  return true;
}

// A declared queue's work is covered up to the free.
void Machine::touch_by_users(const BlockRecord& block) {
  for (const BlockRecord::User user : block.declared) {
    const Slot<Lane>::Hold lane = share_lane(user.lane);
    if (lane != nullptr && actor_of(*lane) == user.actor) touch(block, *lane);
  }
}

void Machine::free(const Step& step) {
  const Slot<BlockRecord>::Hold block = blocks_.at(step.block).take();
  if (block == nullptr || block->pool == nullptr) return;
  PoolRecord& pool = *block->pool;
  const bool is_sync = step.way == Way::kSync;
  const Slot<Lane>::Hold lane = share_lane(is_sync ? block->origin : step.queue);
  const bool is_framework = is_frameworks_free(*block, lane.get(), is_sync);
  if (block->has_undeclared_work && !is_framework && !await_undeclared_work(*block)) return;
  if (is_sync ? !order_host_after_writer(*block)
              : lane == nullptr || !is_served_by(pool, *lane) ||
                    !order_after_writer(*block, *lane, step.way)) {
    return;
  }
  if (!is_sync && lane->is_capturing) pool.has_met_capture = true;
  touch_by_users(*block);
  if (!is_sync && step.touches != 0) touch(*block, *lane);

  if (!pool.is_paused) {
    oracle_.consult([&] { oracle_.bytes.free(block->extent, is_framework ? lane->framework : 0); });
  }
  const Queue* const queue = is_sync ? nullptr : &*lane->queue;
  const Outcome outcome =
      call([&] { deallocate_block(*block, queue, step.block % 4 != 0); }, {.is_freeing = true});
  if (outcome != Outcome::kDone) {
    // A free that fails leaves the block live. The next has to cover this queue's work too.
    if (!pool.is_paused) oracle_.consult([&] { oracle_.bytes.keep(block->extent); });
    // Where a lost device refuses that too, the program has to give the block up.
    if (!is_sync && !declare(*block, *lane) && oracle_.is_device_lost) *block = {};
    return;
  }
  if (block->written != EventHandle::kNone) {
    devices_.at(pool.device).driver->queues().destroy_event(block->written);
  }
  *block = {};
}

}  // namespace streampool::oracle
