// What the pool says of itself, against what the oracle has seen.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <string_view>

#include "pool/overflow/overflow_adaptor.hpp"
#include "src/base/access.hpp"
#include "src/runtime/pool_state.hpp"
#include "test/oracle/machine.hpp"

namespace streampool::oracle {
namespace {

using engine::kKiB;
using engine::kMinPage;
using engine::less_or_zero;
using engine::round_up;

/// From the guarantees: a block of up to 32 KiB holds its whole slab.
constexpr std::size_t kLargestSmallBlock = 32 * kKiB;
constexpr std::size_t kLargestSlab = 256 * kKiB;

void require_equal(std::string_view what, std::size_t said, std::size_t seen) {
  if (said != seen) throw Finding(fmt::format("wrong {}: {}, and not {}", what, said, seen));
}

bool has_knob(const PoolRecord& pool, std::string_view knob) {
  return pool.knobs.find(knob) != std::string::npos;
}

std::size_t knob_value(const PoolRecord& pool, std::string_view knob) {
  return has_knob(pool, knob) ? std::stoull(pool.knobs.substr(pool.knobs.find(knob) + knob.size()))
                              : 0;
}

/// The most that a block may take, by the guarantees.
std::size_t rounded_size(const PoolRecord& pool, std::size_t size, std::size_t alignment) {
  const std::size_t step = alignment > default_alignment ? 512 : default_alignment;
  size = round_up(std::max(size, knob_value(pool, "min_bucket_size=")), step);
  if (size > kLargestSmallBlock) return size;
  size = round_up(size, alignment);
  // External memory may have no room for a slab.
  return size > kLargestSmallBlock || pool.way == Way::kExternal ? kLargestSmallBlock + step
                                                                 : size + (size / 8);
}

void check_blocks(const Snapshot& snapshot, const PoolRecord& pool,
                  const std::vector<BlockRecord>& live) {
  std::map<Address, const BlockRecord*> expected;
  std::size_t requested = 0;
  for (const BlockRecord& block : live) {
    if (block.pool != &pool) continue;
    expected[block.extent.address] = &block;
    requested += block.extent.size;
  }
  require_equal("requested bytes", snapshot.stats.requested_bytes, requested);
  for (const BlockInfo& listed : snapshot.blocks) {
    if (listed.state != BlockState::live) continue;
    const auto known = expected.extract(reinterpret_cast<Address>(listed.address));
    if (!known) throw Finding("a snapshot has a live block that the program has not");
    const BlockRecord& block = *known.mapped();
    require_equal("size of a block", listed.requested_size, block.extent.size);
    if (listed.size > rounded_size(pool, block.extent.size, block.alignment)) {
      throw Finding(fmt::format("rounded too far: {} bytes to {}", block.extent.size, listed.size));
    }
  }
  require_equal("count of live blocks that a snapshot lacks", expected.size(), 0);
}

void check_paused(const Snapshot& snapshot, const PoolRecord& pool,
                  const std::vector<BlockRecord>& live, bool has_seen_fault) {
  if (!has_seen_fault) require_equal("bytes of a paused pool", snapshot.stats.reserved_bytes, 0);
  if (!pool.has_met_capture) check_blocks(snapshot, pool, live);
}

void check_cached(const Snapshot& snapshot, Bytes& bytes) {
  for (const BlockInfo& block : snapshot.blocks) {
    const Extent extent{reinterpret_cast<Address>(block.address), block.size};
    // The unused end of a slab is listed as cached, though nobody can have it.
    const bool may_end_slab =
        extent.size < kLargestSmallBlock && extent.end() % kLargestSmallBlock == 0;
    if (block.state == BlockState::cached && !may_end_slab) {
      bytes.require_available(extent, Order::kHost);
    }
  }
}

void check_sums(const Snapshot& snapshot, std::size_t overflow) {
  std::map<BlockState, std::size_t> bytes;
  for (const BlockInfo& block : snapshot.blocks) bytes[block.state] += block.size;
  const PoolStats& stats = snapshot.stats;
  require_equal("allocated bytes", stats.allocated_bytes, bytes[BlockState::live]);
  require_equal("pending bytes", stats.pending_bytes, bytes[BlockState::pending]);
  require_equal("cached bytes", stats.cached_bytes, bytes[BlockState::cached]);
  require_equal("sum", stats.allocated_bytes + stats.pending_bytes + stats.cached_bytes,
                stats.reserved_bytes + overflow);
}

}  // namespace

std::vector<BlockRecord> Machine::live_blocks() {
  std::vector<BlockRecord> live;
  for (Slot<BlockRecord>& slot : blocks_) {
    const Slot<BlockRecord>::Hold block = slot.share();
    if (block != nullptr && block->pool != nullptr) live.push_back(*block);
  }
  return live;
}

// The pool counts that as live blocks of its own choosing.
bool Machine::has_graph_memory(const PoolRecord& pool, const std::vector<BlockRecord>& live) {
  const auto capturing = capturing_.share();
  return pool.has_met_capture && (capturing->announcement || !capturing->graphs.empty() ||
                                  std::ranges::any_of(live, [&](const BlockRecord& block) {
                                    return block.pool == &pool && block.graph != 0;
                                  }));
}

void Machine::audit(PoolRecord& pool) {
  std::optional<Snapshot> snapshot;
  std::size_t overflow = 0;
  call([&] {
    const std::optional<Pool> handle = pool.handle();
    if (!handle) return;
    engine::AllocatorStack& stack = detail::Access::state(*handle)->engine().stack();
    stack.core().check_invariants();
    if (stack.overflow() != nullptr) stack.overflow()->check_invariants();
    overflow = handle->overflow_stats().reserved_bytes;
    snapshot = handle->snapshot();
  });
  if (!snapshot || is_spread_ || has_knob(pool, "release_after") || oracle_.is_device_lost) return;
  const PoolStats& stats = snapshot->stats;
  const std::vector<BlockRecord> live = live_blocks();
  oracle_.consult([&] {
    ++tally_.audits;
    if (pool.is_paused) return check_paused(*snapshot, pool, live, oracle_.has_seen_fault);
    check_sums(*snapshot, overflow);
    check_cached(*snapshot, oracle_.bytes);
    // After a fault, the driver may still have memory that the pool has let go of, and the pool
    // may have a graph's until its next trim.
    if (oracle_.has_seen_fault) {
      if (!pool.has_met_capture) check_blocks(*snapshot, pool, live);
      return;
    }
    if (!has_graph_memory(pool, live)) check_blocks(*snapshot, pool, live);
    if (!pool.has_met_capture) require_equal("allocations", stats.allocations, pool.allocations);
    if (pool.way == Way::kExternal) return;
    require_equal("reserved bytes", stats.reserved_bytes, oracle_.bytes.bytes_of(pool.number));
    require_equal("overflow", overflow, oracle_.bytes.bytes_of(pool.number + Bytes::kOverflow));
    if (stats.peak_reserved_bytes < pool.largest_reserved) throw Finding("the peak is too low");
  });
}

// What the device, the budget and the limit leave beside the pages that live blocks hold.
std::size_t Machine::room_for(const PoolRecord& pool, const std::vector<BlockRecord>& live) {
  std::set<Address> held_pages;
  for (const BlockRecord& block : live) {
    const std::size_t rounded = rounded_size(*block.pool, block.extent.size, block.alignment);
    const std::size_t reach = block.extent.size <= kLargestSmallBlock ? kLargestSlab : 0;
    oracle_.bytes.collect_pages({block.extent.address - reach, rounded + (2 * reach)}, held_pages);
  }
  std::map<std::size_t, std::size_t> held;
  for (const Address address : held_pages) {
    const Bytes::Page& page = oracle_.bytes.pages().at(address);
    held[page.pool] += page.physical.size;
  }
  engine::MemoryProvider& memory =
      *devices_.at(pool.device)
           .driver->memory_of(is_pinned(pool.kind) ? engine::MemoryKind::kHost
                                                   : engine::MemoryKind::kDevice);
  std::size_t on_device = memory.info().total_bytes;
  if (is_pinned(pool.kind)) on_device -= oracle_.bytes.bytes_of(Bytes::kHostCopies);
  std::size_t in_budget = pool.way == Way::kInBudget ? budget_.limit() : no_limit;
  for (const PoolRecord& other : all_pools_) {
    const std::size_t bytes = std::max(held[other.number], other.external.size);
    if (is_pinned(other.kind) ? is_pinned(pool.kind)
                              : !is_pinned(pool.kind) && other.device == pool.device) {
      on_device = less_or_zero(on_device, bytes);
    }
    if (is_pinned(pool.kind))
      on_device = less_or_zero(on_device, oracle_.bytes.bytes_of(other.number + Bytes::kOverflow));
    if (other.way == Way::kInBudget) in_budget = less_or_zero(in_budget, bytes);
  }
  return std::min({on_device, in_budget, less_or_zero(pool.limit, held[pool.number])});
}

// Host pages serve only a request that would otherwise have had reason to fail.
void Machine::audit_overflow(PoolRecord& pool, Address block, std::size_t size,
                             std::size_t alignment) {
  bool is_on_host = false;
  oracle_.consult([&] {
    is_on_host = pool.overflow != 0 &&
                 oracle_.bytes.pages().at(oracle_.bytes.page_at(block)).pool > Bytes::kOverflow;
  });
  if (!is_on_host) return;
  count(&Tally::overflows);
  audit_out_of_memory(pool, size, alignment);
}

void Machine::audit_out_of_memory(PoolRecord& pool, std::size_t size, std::size_t alignment) {
  // Only if the pool could wait for all work, and nothing else has a claim on its memory.
  if (is_spread_ || gate_ != nullptr || oracle_.has_seen_fault || pool.way == Way::kExternal ||
      has_knob(pool, "max_wait=0") || capturing_.share()->announcement) {
    return;
  }
  const std::vector<BlockRecord> live = live_blocks();
  const auto holds_graphs = [&](const PoolRecord& any) { return has_graph_memory(any, live); };
  if (std::ranges::any_of(all_pools_, holds_graphs)) return;

  oracle_.consult([&] {
    const std::size_t room = room_for(pool, live);
    const std::size_t padding = alignment > default_alignment ? alignment : 0;
    if (round_up(rounded_size(pool, size, alignment) + padding, kMinPage) <= room) {
      throw Finding(fmt::format("out of memory for {} bytes, with room for {}", size, room));
    }
    ++tally_.out_of_memories;
  });
}

}  // namespace streampool::oracle
