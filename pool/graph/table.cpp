#include "pool/graph/table.hpp"

#include <algorithm>
#include <ranges>
#include <string_view>
#include <utility>

#include "pool/base/address_map.hpp"
#include "pool/base/failure.hpp"
#include "pool/base/invalid_pointer.hpp"
#include "pool/base/scope_guard.hpp"

namespace streampool::engine {
namespace {

constexpr Extent kEverywhere{0, kUnlimited};
constexpr std::string_view kChunkTag = "graph memory";

}  // namespace

GraphTable::HeapPtr GraphTable::open() {
  HeapPtr heap = std::make_shared<GraphHeap>();
  heap->holders = 1;
  heap->is_private = true;
  return heap;
}

void GraphTable::let_go(const HeapPtr& heap) {
  LockGuard lock(mutex_);
  --heap->holders;
  shed_chunks(*heap, kEverywhere);
  lock.unlock();
  give_back_chunks();
}

void GraphTable::announce(const HeapPtr& heap, CapturingQueue origin) {
  const LockGuard lock(mutex_);
  announcements_.push_back({heap, origin.handle, &origin.earlier});
  ++heap->announcements;
}

void GraphTable::withdraw(const HeapPtr& heap, QueueHandle origin) {
  const LockGuard lock(mutex_);
  const auto found = std::ranges::find_if(announcements_, [&](const Announcement& known) {
    return known.heap == heap && known.origin == origin;
  });
  announcements_.erase(found);
  --heap->announcements;
  heap->forget_ended_captures(kNoCapture);
}

std::optional<GraphTable::Place> GraphTable::find_place(CapturingQueue queue) {
  CaptureProvider* const captures = queue.earlier.backend().captures();
  if (captures == nullptr) {
    throw Failure(Failure::Cause::kUnsupported,
                  "the queue is capturing a graph, which its backend does not support");
  }
  std::optional<CapturePoint> point = captures->point_of(queue.handle);
  if (!point) return std::nullopt;
  const CaptureId capture = point->capture;
  if (!graphs_.contains(capture)) {
    Family& family = device_.family();
    if (!family.is_capture_announced()) family.note_unannounced_capture();
    family.count_graph();
    ScopeGuard counting([&] { family.count_dropped_graph(); });
    captures->on_drop(queue.handle, [this, capture, pool = core_.owner().shared_from_this()] {
      drop(capture);
      device_.family().count_dropped_graph();
    });
    counting.dismiss();
  }
  Graph& graph = graphs_[capture];
  Lineage& lineage = graph.lineages[queue.handle];
  lineage.advance(std::move(*point), *captures);
  return Place{graph, Position(lineage, queue.earlier), queue.earlier};
}

GraphTable::Place GraphTable::require_place(CapturingQueue queue) {
  const std::optional<Place> place = find_place(queue);
  if (!place) {
    throw Failure(Failure::Cause::kInvalidArgument,
                  "the queue can take no work: its capture has been voided, or it is the legacy "
                  "default stream while a blocking stream captures");
  }
  return *place;
}

// The latest announcement wins. Null if there is none.
GraphTable::HeapPtr GraphTable::announced_heap(CaptureId capture) {
  for (const auto& [heap, origin, timeline] : std::views::reverse(announcements_)) {
    if (timeline->backend().captures()->capture_of(origin) == capture) {
      heap->add_witness(capture, *timeline);
      return heap;
    }
  }
  return nullptr;
}

void GraphTable::hold(const Place& place, const HeapPtr& heap) {
  heap->add_witness(place.position.capture(), place.queue);
  if (place.graph.heaps.insert(heap).second) ++heap->holders;
}

// The heap of a block, if the capture may allocate there. For another it keeps only the block.
GraphTable::HeapPtr GraphTable::heap_within(const Place& place, Address address) {
  HeapPtr heap = heap_of(address);
  if (heap != nullptr &&
      (place.graph.heaps.contains(heap) || heap == announced_heap(place.position.capture()))) {
    hold(place, heap);
    return heap;
  }
  // It checks the address, and gives a pool's block metadata that brings its free this way.
  add_work(address, {});
  if (place.graph.kept_blocks.insert(address).second) {
    ScopeGuard keeping([&] { place.graph.kept_blocks.erase(address); });
    ++kept_[address].graph_count;
    keeping.dismiss();
  }
  is_in_use_ = true;
  return nullptr;
}

// As a rule no work may be pending on a chunk, since a graph can be launched on any queue. But in a
// capture nothing can show a framework's frees to be finished. So with no room to grow, its queue
// takes its own, as on CuPy's allocator. The pool must then give that queue neither work nor waits.
Timeline& GraphTable::chunk_source(const GraphHeap& heap, Timeline& queue, std::size_t size) {
  const bool takes_own = queue.is_framework() && !heap.is_private && !core_.settings().zero_init &&
                         !core_.settings().debug &&
                         core_.monitor().load().max_pending.value_or(kUnlimited) == kUnlimited &&
                         !core_.quota().has_headroom_for(size + kMinPage);
  return takes_own ? queue : device_.timelines().host();
}

Address GraphTable::grow(const HeapPtr& heap, std::size_t size, std::size_t alignment,
                         Timeline& queue, Source memory,
                         const std::function<Address(bool)>& allocate) {
  const std::size_t chunk_size =
      policy::graph_chunk_size(round_up(size, size_step(alignment)), core_.quota().headroom());
  Timeline& source = chunk_source(*heap, queue, chunk_size);
  // Made first, so that a chunk is never lost, even if giving it back fails too.
  auto entry = decltype(chunks_){{0, {{}, heap}}}.extract(0);
  const Extent chunk{memory == Source::kDevice
                         ? stack_.allocate(chunk_size, alignment, source)
                         : stack_.allocate_overflow(chunk_size, alignment, source),
                     chunk_size};
  if (chunk.address == 0) {
    const LockGuard lock(mutex_);
    return allocate(/*has_room=*/false);
  }
  entry.key() = chunk.address;
  entry.mapped().extent = chunk;
  ScopeGuard allocating([&] {
    LockGuard lock(mutex_);
    leaving_chunks_.insert(std::move(entry));
    lock.unlock();
    give_back_chunks();
  });
  stack_.set_tag(chunk.address, kChunkTag);
  stack_.excuse_from_leaks(chunk.address);
  const std::optional<RegionMap::Region> region = RegionMap::find(chunk.address);
  const LockGuard lock(mutex_);
  heap->add_chunk(chunk, region ? region->extent.address : chunk.address, source.now());
  allocating.dismiss();
  chunks_.insert(std::move(entry));
  is_in_use_ = true;
  return allocate(has_room());
}

// An entry whose free fails stays, for `retry`.
template <typename Leaving>
void GraphTable::give_back(Leaving GraphTable::*member) noexcept {
  logging_failure("giving back a graph's memory", [&] {
    ScopeGuard trying([&] { has_failed_to_give_back_ = true; });
    for (;;) {
      LockGuard lock(mutex_);
      Leaving& leaving = this->*member;
      if (leaving.empty()) break;
      // Under the lock, or `restore` could give its address to another block meanwhile.
      if (const HeapPtr heap = heap_of(leaving.begin()->first)) {
        const Position host(device_.timelines().host());
        shed_chunks(*heap, heap->deallocate(leaving.begin()->first, host));
        leaving.erase(leaving.begin());
        continue;
      }
      const FenceSet work = work_on(leaving.begin()->second);
      auto entry = leaving.extract(leaving.begin());
      lock.unlock();
      ScopeGuard taking([&] {
        const LockGuard relock(mutex_);
        leaving.insert(std::move(entry));
      });
      if (!work.empty()) core_.add_work(stack_.block_at(entry.key()), work);
      stack_.deallocate_on_host(entry.key());
      taking.dismiss();
    }
    trying.dismiss();
  });
}

void GraphTable::give_back_chunks() noexcept { give_back(&GraphTable::leaving_chunks_); }

bool GraphTable::retry() noexcept {
  if (!has_failed_to_give_back_.exchange(false)) return false;
  give_back(&GraphTable::leaving_blocks_);
  give_back_chunks();
  return !has_failed_to_give_back_;
}

void GraphTable::drop(CaptureId capture) noexcept {
  const auto forbidding = device_.family().forbid_device_events();
  LockGuard lock(mutex_);
  const auto graph = graphs_.extract(capture);
  if (!graph) return;
  for (const Address block : graph.mapped().kept_blocks) {
    const auto kept = kept_.find(block);
    if (--kept->second.graph_count != 0) continue;
    auto entry = kept_.extract(kept);
    if (entry.mapped().is_freed) leaving_blocks_.insert(std::move(entry));
  }
  for (const HeapPtr& heap : graph.mapped().heaps) {
    --heap->holders;
    heap->forget_capture(capture);
    shed_chunks(*heap, kEverywhere);
  }
  is_in_use_ = !chunks_.empty() || !kept_.empty();
  lock.unlock();
  give_back(&GraphTable::leaving_blocks_);
  give_back_chunks();
}

// A block that outlives its graphs keeps only the pages under it.
void GraphTable::shed_chunks(GraphHeap& heap, Extent within) noexcept {
  if (heap.holders != 0) return;
  const auto shed = [&](Extent extent) {
    heap.take_empty_chunks(extent, [this](Address chunk) {
      assume_held(mutex_);
      leaving_chunks_.insert(chunks_.extract(chunk));
    });
  };
  shed(within);
  logging_failure("cutting up a graph's memory", [&] {
    assume_held(mutex_);
    for (const Extent unused : heap.unused_parts(within)) {
      const Address chunk = at_or_before(chunks_, unused.address)->first;
      const Extent pages = stack_.whole_pages_of(chunk, unused);
      if (pages.size == 0) continue;
      // Even after a failure, since no later free would come upon an empty part.
      const ScopeGuard cutting([&] { shed(pages); });
      split_chunk(heap, pages.address);
      split_chunk(heap, pages.end());
    }
  });
  is_in_use_ = !chunks_.empty() || !kept_.empty();
}

void GraphTable::split_chunk(GraphHeap& heap, Address boundary) {
  Chunk& lower = at_or_before(chunks_, boundary)->second;
  if (boundary == lower.extent.address || boundary == lower.extent.end()) return;
  // Made first, so that nothing can throw once the pool's block is split.
  std::map<Address, Chunk> upper{
      {boundary, {{boundary, lower.extent.end() - boundary}, lower.heap}}};
  heap.split_chunk(boundary);
  ScopeGuard splitting([&] { heap.join_chunk(boundary); });
  if (!stack_.split(lower.extent.address, boundary)) return;
  splitting.dismiss();
  lower.extent.size = boundary - lower.extent.address;
  chunks_.merge(upper);
  stack_.set_tag(lower.extent.address, kChunkTag);
  stack_.set_tag(boundary, kChunkTag);
}

FenceSet GraphTable::work_on(const Chunk& chunk) {
  FenceSet work = chunk.heap->work();
  if (chunk.heap->is_private) work.add(device_.timelines().whole_device().now());
  return work;
}

std::vector<Extent> GraphTable::live_blocks(const GraphHeap& heap) {
  const LockGuard lock(mutex_);
  return heap.live_blocks();
}

void GraphTable::restore(const HeapPtr& heap, std::vector<Extent> blocks) {
  const LockGuard lock(mutex_);
  if (heap->announcements != 0) {
    throw Failure(Failure::Cause::kInvalidArgument,
                  "graph memory cannot be restored while a capture is announced for it");
  }
  heap->restore(std::move(blocks), device_.timelines().host());
  // Blocks that other graphs keep may have gone, so those graphs keep all of it instead.
  const auto is_here = [&](Address block) {
    assume_held(mutex_);
    return heap_of(block) == heap;
  };
  for (auto& [capture, graph] : graphs_) {
    if (std::erase_if(graph.kept_blocks, is_here) != 0 && graph.heaps.insert(heap).second) {
      ++heap->holders;
    }
  }
  for (auto* const blocks : {&kept_, &leaving_blocks_}) {
    std::erase_if(*blocks, [&](const auto& block) { return is_here(block.first); });
  }
}

std::vector<Extent> GraphTable::chunks(const GraphHeap& heap) {
  const LockGuard lock(mutex_);
  return heap.chunks();
}

Address GraphTable::allocate(const HeapPtr& heap, std::size_t size, std::size_t alignment,
                             Timeline& queue, Source source) {
  const auto take = [&](bool has_room) {
    return heap->allocate(size, alignment, Position(queue), has_room);
  };
  LockGuard lock(mutex_);
  Address address = take(has_room());
  lock.unlock();
  if (address == 0) address = grow(heap, size, alignment, queue, source, take);
  if (address != 0 && core_.settings().zero_init) {
    ScopeGuard allocating([&] { abandon(*heap, address); });
    fill_with(std::byte{0}, queue.backend(), queue.queue(),
              {address, round_up(size, kMinAlignment)});
    record_use(address, queue);
    allocating.dismiss();
  }
  return address;
}

Address GraphTable::allocate(HeapPtr heap, std::size_t size, std::size_t alignment,
                             CapturingQueue queue, Source source) {
  const auto take = [&](bool has_room) {
    assume_held(mutex_);
    const Place place = require_place(queue);
    // Even with a heap named, since that makes the capture's origin a witness of its end.
    if (heap == nullptr || !place.graph.heaps.contains(heap)) {
      HeapPtr announced = announced_heap(place.position.capture());
      if (heap == nullptr) heap = std::move(announced);
    }
    if (heap == nullptr) {
      if (place.graph.own == nullptr) place.graph.own = std::make_shared<GraphHeap>();
      heap = place.graph.own;
    }
    hold(place, heap);
    return heap->allocate(size, alignment, place.position, has_room);
  };
  LockGuard lock(mutex_);
  Address address = take(has_room());
  lock.unlock();
  if (address == 0) address = grow(heap, size, alignment, queue.earlier, source, take);
  if (address != 0 && core_.settings().zero_init) {
    ScopeGuard allocating([&] { abandon(*heap, address); });
    fill_with(std::byte{0}, queue.earlier.backend(), queue.handle,
              {address, round_up(size, kMinAlignment)});
    const LockGuard relock(mutex_);
    heap->note_work_at(address, require_place(queue).position);
    allocating.dismiss();
  }
  return address;
}

// Its chunk awaits the capture's graph, or for memory that the program holds, the whole device.
void GraphTable::abandon(GraphHeap& heap, Address address) {
  const LockGuard lock(mutex_);
  heap.abandon(address);
}

void GraphTable::deallocate(Address address, CapturingQueue queue) {
  const auto capturing = device_.family().note_capturing_call();
  LockGuard lock(mutex_);
  const std::optional<Place> place = find_place(queue);
  // Each launch may use a block from elsewhere again, whatever the free says.
  const HeapPtr heap = place ? heap_within(*place, address) : heap_of(address);
  if (defer_free(address, [&] { return queue.earlier.now(); })) return;
  if (heap == nullptr) {
    add_work(address, queue.earlier.now());
    lock.unlock();
    return stack_.deallocate_on_host(address);
  }
  const Position position = place ? place->position : Position(device_.timelines().host());
  heap->note_earlier_work(address, queue.earlier.now(), position.lineage());
  shed_chunks(*heap, heap->deallocate(address, position));
  lock.unlock();
  give_back_chunks();
}

bool GraphTable::deallocate_locking(Address address, Timeline& queue) {
  LockGuard lock(mutex_);
  if (defer_free(address, [&] { return queue.cover(); })) return true;
  const HeapPtr heap = heap_of(address);
  if (heap == nullptr) return false;
  shed_chunks(*heap, heap->deallocate(address, Position(queue)));
  lock.unlock();
  give_back_chunks();
  return true;
}

bool GraphTable::deallocate_again(Address address, Timeline& queue) {
  const LockGuard lock(mutex_);
  const HeapPtr heap = heap_of(address);
  if (heap != nullptr) heap->note_work_on_free_memory(queue.cover());
  return heap != nullptr;
}

// False unless a graph keeps the block.
bool GraphTable::defer_free(Address address, const std::function<Fence()>& cover) {
  const auto kept = kept_.find(address);
  if (kept == kept_.end()) return false;
  if (kept->second.is_freed) throw_already_free(address);
  add_work(address, cover());
  kept->second.is_freed = true;
  return true;
}

void GraphTable::add_work(Address address, Fence fence) {
  if (const HeapPtr heap = heap_of(address))
    return heap->note_earlier_work(address, fence, nullptr);
  FenceSet work;
  work.add(fence);
  core_.add_work(stack_.block_at(address), work);
}

void GraphTable::record_use(Address address, CapturingQueue queue) {
  const auto capturing = device_.family().note_capturing_call();
  const LockGuard lock(mutex_);
  const std::optional<Place> place = find_place(queue);
  const bool is_within = place && heap_within(*place, address) != nullptr;
  if (const HeapPtr heap = heap_of(address)) {
    heap->record_use(address, queue.earlier, is_within ? place->position.capture() : kNoCapture);
  } else {
    core_.add_user(stack_.block_at(address), queue.earlier);
  }
}

bool GraphTable::record_use(Address address, Timeline& queue) {
  if (!is_in_use_) return false;
  const LockGuard lock(mutex_);
  const HeapPtr heap = heap_of(address);
  if (heap != nullptr) heap->record_use(address, queue, kNoCapture);
  return heap != nullptr;
}

std::shared_ptr<const void> GraphTable::lifetime_of(Address address) {
  if (!is_in_use_) return nullptr;
  const LockGuard lock(mutex_);
  const HeapPtr heap = heap_of(address);
  return heap != nullptr ? heap->lifetime_of(address) : nullptr;
}

bool GraphTable::holds(Address address) {
  if (!is_in_use_) return false;
  const LockGuard lock(mutex_);
  return heap_of(address) != nullptr;
}

std::optional<Extent> GraphTable::find_block(Address address) {
  const LockGuard lock(mutex_);
  const HeapPtr heap = heap_of(address);
  return heap != nullptr ? heap->find_block(address) : std::nullopt;
}

void GraphTable::set_call_site(Address address, CallSiteId site) noexcept {
  const LockGuard lock(mutex_);
  if (const HeapPtr heap = heap_of(address)) heap->set_call_site(address, site);
}

CallSiteId GraphTable::call_site_of(Address address) {
  const LockGuard lock(mutex_);
  const HeapPtr heap = heap_of(address);
  return heap != nullptr ? heap->call_site_of(address) : kNoCallSite;
}

GraphTable::Held GraphTable::held() {
  const LockGuard lock(mutex_);
  Held held;
  for (const auto& [address, chunk] : chunks_) {
    if (chunk.heap->holders == 0) continue;
    held.bytes += chunk.extent.size;
    chunk.heap->for_each_block(
        chunk.extent, [&](Extent block, CallSiteId /*site*/) { held.live_bytes += block.size; });
  }
  for (const auto& [address, kept] : kept_) {
    const HeapPtr heap = heap_of(address);
    std::size_t size = 0;
    if (heap != nullptr) {
      heap->for_each_block({address, 1},
                           [&](Extent block, CallSiteId /*site*/) { size = block.size; });
    } else if (const Block* const block = stack_.top().find(address)) {
      size = block->size;
    }
    if (heap == nullptr || heap->holders == 0) {
      held.bytes += size;
      held.live_bytes += size;
    }
    if (kept.is_freed) held.live_bytes -= size;
  }
  return held;
}

void GraphTable::for_each_block(const std::function<void(Extent, CallSiteId)>& visit) {
  const LockGuard lock(mutex_);
  for (const auto& [address, chunk] : chunks_) chunk.heap->for_each_block(chunk.extent, visit);
}

GraphTable::HeapPtr GraphTable::heap_of(Address address) const {
  const auto chunk =
      find_containing(chunks_, address, [](const Chunk& one) { return one.extent.size; });
  return chunk != chunks_.end() ? chunk->second.heap : nullptr;
}

}  // namespace streampool::engine
