// A pool's statistics.
#include <algorithm>
#include <mutex>
#include <numeric>
#include <unordered_map>

#include "pool/debug/debugger.hpp"
#include "pool/pool.hpp"

namespace streampool::engine {
namespace {

HeapSnapshot::Item free_item(Extent extent, Fence fence) {
  if (fence.is_finished()) return {extent, HeapSnapshot::State::kCached};
  return {extent, HeapSnapshot::State::kPending, 0, fence.timeline};
}

std::vector<Extent> pieces_of(const Block& block) {
  std::vector<Extent> pieces;
  if (block.window == Window::kNone) return pieces;
  for (const Range* piece = block.pieces; piece != nullptr; piece = piece->next) {
    pieces.push_back(piece->extent());
  }
  std::ranges::reverse(pieces);
  return pieces;
}

}  // namespace

// Under the cache's lock and CentralHeap's.
void Pool::count(QueueCache& cache, Stats& stats) {
  cache.report(central_);
  stats.hits = std::accumulate(cache.hits().begin(), cache.hits().end(), stats.hits);
  for (const Misses& misses : cache.misses()) stats.misses += misses.count;
}

// Under the debugger's lock and CentralHeap's, after all caches.
void Pool::count_the_rest(Stats& stats) {
  stats.requested_bytes = central_.usage().requested();
  stats.allocated_bytes = central_.usage().bytes();
  if (debugger_ != nullptr) {
    // Like the padding that aligns an unpooled block, a front guard is no part of its block.
    stats.allocated_bytes =
        less_or_zero(stats.allocated_bytes, debugger_->live_front_guard_bytes());
  }
  stats.peak_allocated_bytes = central_.usage().peak();
  stats.reserved_bytes = supply_.quota().reserved();
  stats.peak_reserved_bytes = supply_.quota().peak();
  stats.driver_calls = supply_.driver_calls();
  stats.stitches = supply_.stitches();
  stats.waits = supply_.waits();
}

Stats Pool::stats() {
  Stats stats;
  const auto count_free = [&](Extent extent, Fence fence, const Block* /*block*/ = nullptr) {
    if (!fence.is_finished()) stats.pending_bytes += extent.size;
  };
  const auto count_block = [&](const Block& block, Fence fence) {
    count_free({block.address, block.size}, fence);
  };
  caches_.for_each([&](QueueCache& cache) {
    const std::lock_guard cache_lock(cache);
    const std::lock_guard central_lock(central_);
    count(cache, stats);
    cache.for_each([&](const Block& block) { count_block(block, block.fence); });
  });
  const std::unique_lock debugger_lock = lock_debugger();
  const std::lock_guard lock(central_);
  count_the_rest(stats);
  central_.for_each_free(count_free);
  supply_.unpooled().for_each_retired(count_free);
  if (debugger_ != nullptr) debugger_->for_each_held(count_block);
  return stats;
}

std::size_t Pool::allocated_bytes() {
  caches_.for_each([&](QueueCache& cache) {
    const std::lock_guard cache_lock(cache);
    const std::lock_guard central_lock(central_);
    cache.report(central_);
  });
  const std::lock_guard lock(central_);
  return central_.usage().bytes();
}

void Pool::reset_peaks() {
  supply_.reset_peak();
  const std::lock_guard caches_lock(caches_);
  const std::lock_guard central_lock(central_);
  caches_.for_each([&](QueueCache& cache) {
    cache.report(central_);
    cache.reported().reset_peak();
  });
  central_.usage().reset_peak();
}

std::map<std::string, std::size_t> Pool::bytes_by_tag() {
  std::map<std::string, std::size_t> bytes;
  notes_.for_each_tag(
      [&](const Block& block, const std::string& tag) { bytes[tag] += block.size; });
  return bytes;
}

HeapSnapshot Pool::snapshot() {
  HeapSnapshot all;
  const std::unique_lock debugger_lock = lock_debugger();
  std::unique_lock caches_lock(caches_);
  std::unique_lock central_lock(central_);
  caches_.for_each([&](QueueCache& cache) {
    count(cache, all.stats);
    all.queues.push_back({&cache.queue(), cache.reported().peak(), cache.hits(), cache.misses()});
    cache.for_each([&](const Block& block) {
      all.items.push_back(free_item({block.address, block.size}, block.fence));
      all.items.back().queue = &cache.queue();
      all.items.back().pieces = pieces_of(block);
    });
  });
  count_the_rest(all.stats);

  const auto add_free = [&](Extent extent, Fence fence = {}, const Block* block = nullptr) {
    if (extent.size == 0) return;
    all.items.push_back(free_item(extent, fence));
    if (block != nullptr) all.items.back().pieces = pieces_of(*block);
  };
  std::unordered_map<const Block*, std::string> tags;
  notes_.for_each_tag([&](const Block& block, const std::string& tag) { tags[&block] = tag; });
  const auto add_live = [&](const Block& block) {
    const auto tag = tags.find(&block);
    const std::size_t guard = debugger_ ? debugger_->front_guard_at(to_program(block.address)) : 0;
    add_free({block.address, guard});
    all.items.push_back({{block.address + guard, block.size - guard},
                         HeapSnapshot::State::kLive,
                         block.requested,
                         block.fence.timeline,
                         tag != tags.end() ? tag->second : "",
                         pieces_of(block)});
  };
  central_.for_each_free(add_free);
  central_.for_each_live(add_live, add_free);
  supply_.unpooled().for_each_retired(add_free);
  supply_.unpooled().for_each_live([&](const Block& block, Extent allocation) {
    const Address end = block.address + block.size;
    add_free({allocation.address, block.address - allocation.address});
    add_live(block);
    add_free({end, allocation.end() - end});
  });
  if (debugger_ != nullptr) {
    debugger_->for_each_held([&](const Block& block, Fence fence) {
      const std::optional<RegionMap::Region> allocation =
          is_unpooled(block.requested) ? RegionMap::find(block.address) : std::nullopt;
      add_free(allocation ? allocation->extent : Extent{block.address, block.size}, fence, &block);
    });
  }
  central_lock.unlock();
  caches_lock.unlock();

  for (HeapSnapshot::Item& item : all.items) {
    item.extent.address = to_program(item.extent.address);
    if (item.state == HeapSnapshot::State::kPending) all.stats.pending_bytes += item.extent.size;
  }
  return all;
}

}  // namespace streampool::engine
