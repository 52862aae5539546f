// GraphTable's calls on blocks.
#include <fmt/core.h>

#include <utility>

#include "pool/base/failure.hpp"
#include "pool/base/scope_guard.hpp"
#include "pool/graph/table.hpp"
#include "pool/pool.hpp"

namespace streampool::engine {

Address GraphTable::allocate(const Heap& heap, std::size_t size, std::size_t alignment,
                             Timeline& queue) {
  const auto take = [&] { return heap->allocate(size, alignment, Position(queue)); };
  std::unique_lock lock(mutex_);
  Address address = take();
  lock.unlock();
  if (address == 0) address = grow(heap, size, alignment, queue, take);
  if (address != 0 && pool_.settings().zero_init) {
    ScopeGuard allocating([&] { abandon(*heap, address); });
    fill_with_zeros(queue.backend(), queue.queue(), {address, round_up(size, kMinAlignment)});
    record_use(address, queue);
    allocating.dismiss();
  }
  return address;
}

Address GraphTable::allocate(Heap heap, std::size_t size, std::size_t alignment,
                             CapturingQueue queue) {
  const CaptureScope scope(device_.family());
  const auto take = [&] {
    const Place place = require_place(queue);
    // Even with a heap named, since that makes the capture's origin a witness of its end.
    if (heap == nullptr || !place.graph.heaps.contains(heap)) {
      Heap announced = announced_heap(place.position.capture());
      if (heap == nullptr) heap = std::move(announced);
    }
    if (heap == nullptr) {
      if (place.graph.own == nullptr) place.graph.own = std::make_shared<GraphHeap>();
      heap = place.graph.own;
    }
    hold(place, heap);
    return heap->allocate(size, alignment, place.position);
  };
  std::unique_lock lock(mutex_);
  Address address = take();
  lock.unlock();
  if (address == 0) address = grow(heap, size, alignment, queue.earlier, take);
  if (address != 0 && pool_.settings().zero_init) {
    ScopeGuard allocating([&] { abandon(*heap, address); });
    fill_with_zeros(queue.earlier.backend(), queue.handle,
                    {address, round_up(size, kMinAlignment)});
    lock.lock();
    const ScopeGuard locking([&] { lock.unlock(); });
    heap->note_work_at(address, require_place(queue).position);
    allocating.dismiss();
  }
  return address;
}

// Its chunk awaits the capture's graph, or for memory that the program holds, the whole device.
void GraphTable::abandon(GraphHeap& heap, Address address) {
  const std::lock_guard lock(mutex_);
  heap.abandon(address);
}

void GraphTable::deallocate(Address address, CapturingQueue queue) {
  const CaptureScope scope(device_.family());
  std::unique_lock lock(mutex_);
  const std::optional<Place> place = find_place(queue);
  // Each launch may use a block from elsewhere again, whatever the free says.
  const Heap heap = place ? heap_within(*place, address) : heap_of(address);
  if (defer_free(address, [&] { return queue.earlier.now(); })) return;
  if (heap == nullptr) {
    add_work(address, queue.earlier.now());
    lock.unlock();
    return pool_.deallocate_on_host(address);
  }
  const Position position = place ? place->position : Position(device_.timelines().host());
  heap->note_earlier_work(address, queue.earlier.now(), position.lineage());
  shed_chunks(*heap, heap->deallocate(address, position));
  lock.unlock();
  give_back_chunks();
}

bool GraphTable::deallocate_locking(Address address, Timeline& queue) {
  std::unique_lock lock(mutex_);
  if (defer_free(address, [&] { return queue.cover(); })) return true;
  const Heap heap = heap_of(address);
  if (heap == nullptr) return false;
  shed_chunks(*heap, heap->deallocate(address, Position(queue)));
  lock.unlock();
  give_back_chunks();
  return true;
}

bool GraphTable::deallocate_again(Address address, Timeline& queue) {
  const std::lock_guard lock(mutex_);
  const Heap heap = heap_of(address);
  if (heap != nullptr) heap->note_work_on_free_memory(queue.cover());
  return heap != nullptr;
}

// False unless a graph keeps the block.
bool GraphTable::defer_free(Address address, const std::function<Fence()>& cover) {
  const auto kept = kept_.find(address);
  if (kept == kept_.end()) return false;
  if (kept->second.is_freed) {
    throw Failure(Failure::Cause::kInvalidPointer,
                  fmt::format("pointer {:#x} is already free: a double free", address));
  }
  add_work(address, cover());
  kept->second.is_freed = true;
  return true;
}

void GraphTable::add_work(Address address, Fence fence) {
  if (const Heap heap = heap_of(address)) return heap->note_earlier_work(address, fence, nullptr);
  FenceSet work;
  work.add(fence);
  pool_.add_work(address, work);
}

void GraphTable::record_use(Address address, CapturingQueue queue) {
  const std::lock_guard lock(mutex_);
  const std::optional<Place> place = find_place(queue);
  const bool is_within = place && heap_within(*place, address) != nullptr;
  if (const Heap heap = heap_of(address)) {
    heap->record_use(address, queue.earlier, is_within ? place->position.capture() : kNoCapture);
  } else {
    pool_.add_user(address, queue.earlier);
  }
}

bool GraphTable::record_use(Address address, Timeline& queue) {
  if (!is_in_use_) return false;
  const std::lock_guard lock(mutex_);
  const Heap heap = heap_of(address);
  if (heap != nullptr) heap->record_use(address, queue, kNoCapture);
  return heap != nullptr;
}

std::shared_ptr<const void> GraphTable::lifetime_of(Address address) {
  if (!is_in_use_) return nullptr;
  const std::lock_guard lock(mutex_);
  const Heap heap = heap_of(address);
  return heap != nullptr ? heap->lifetime_of(address) : nullptr;
}

bool GraphTable::holds(Address address) {
  if (!is_in_use_) return false;
  const std::lock_guard lock(mutex_);
  return heap_of(address) != nullptr;
}

std::optional<Extent> GraphTable::find_block(Address address) {
  const std::lock_guard lock(mutex_);
  const Heap heap = heap_of(address);
  return heap != nullptr ? heap->find_block(address) : std::nullopt;
}

GraphTable::Heap GraphTable::heap_of(Address address) const {
  const auto chunk = at_or_before(chunks_, address);
  return chunk != chunks_.end() && chunk->second.extent.contains(address) ? chunk->second.heap
                                                                          : nullptr;
}

}  // namespace streampool::engine
