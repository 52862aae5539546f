#include "pool/overflow/overflow_adaptor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "pool/base/log.hpp"
#include "pool/base/scope_guard.hpp"
#include "pool/order/interruption.hpp"
#include "pool/order/poll_deadline.hpp"

namespace streampool::engine {
namespace {

using Side = OverflowHeap::Side;

thread_local constinit bool is_diverted = false;

double in_mib(std::size_t bytes) { return static_cast<double>(bytes) / kMiB; }

bool has_one_of(Extent pages, const std::vector<Extent>& sorted_blocks) {
  const auto block = std::ranges::lower_bound(sorted_blocks, pages.address, {}, &Extent::address);
  return block != sorted_blocks.end() && block->address < pages.end();
}

}  // namespace

Allocation OverflowAdaptor::divert(const std::function<Allocation()>& allocate) {
  is_diverted = true;
  const ScopeGuard diverting([] { is_diverted = false; });
  return allocate();
}

Allocation OverflowAdaptor::allocate(Layout layout, std::size_t requested, Timeline& queue) {
  return std::exchange(is_diverted, false) ? take(layout, requested, queue)
                                           : below().allocate(layout, requested, queue);
}

Allocation OverflowAdaptor::take(Layout layout, std::size_t requested, Timeline& queue) {
  core().mapper().check_not_paused();
  QueueCache& cache = core().cache_of(queue);
  for (;;) {
    const HeapPtr heap = open_heap();
    CachingAllocator& source = heap->core();
    QueueCache& source_cache = source.cache_of(queue);
    // All that can fail comes before the block.
    auto entry =
        decltype(blocks_){{nullptr, {heap, core().device().family().capture_epoch()}}}.extract(
            nullptr);
    const std::uint64_t calls = source.mapper().driver_calls();
    Block* const block = source.allocate(layout, requested, queue).block;
    if (block == nullptr) return {};
    source.count_free(*block, source_cache);
    // A queue that had to wait for a new slab was given all its slots.
    if (source_cache.may_hold_small()) source_cache.drain(CentralHeap::Drain::kAllBlocks);

    LockGuard lock(mutex_);
    if (heap != open_) {  // It was closed meanwhile, and its pages may be moving.
      source.central().put(block);
      // It may also have been dropped as empty, and only a trim gives back what it has now.
      if (std::ranges::find(closed_, heap) == closed_.end()) closed_.push_back(heap);
      continue;
    }
    entry.key() = block;
    blocks_.insert(std::move(entry));
    ++block_count_;
    peak_bytes_ = std::max(peak_bytes_, host_bytes());
    const bool is_first = allocations_++ == 0;
    block->next = nullptr;
    block->has_metadata = true;
    const Misses cost{.count = 1, .driver_calls = source.mapper().driver_calls() - calls};
    const Address address = cache.hand_out(*block, requested, cost);
    lock.unlock();
    if (is_first) log_first_use(requested);
    return {address, block};
  }
}

OverflowAdaptor::HeapPtr OverflowAdaptor::open_heap() {
  LockGuard lock(mutex_);
  if (open_ == nullptr) {
    lock.unlock();
    HeapPtr made = std::make_shared<OverflowHeap>(core());
    lock.lock();
    if (open_ == nullptr) open_ = std::move(made);
  }
  const HeapPtr heap = open_;
  const std::size_t room =
      less_or_zero(core().settings().overflow, less_or_zero(host_bytes(), heap->host_bytes()));
  lock.unlock();
  if (heap->core().quota().limit() != room) heap->core().set_limit(room);
  return heap;
}

void OverflowAdaptor::log_first_use(std::size_t size) const {
  logging_failure("overflow", [&] {
    log_failure("overflow",
                std::runtime_error(fmt::format(
                    "{} has no room for {:.1f} MiB beside the pool's {:.1f} MiB. While that lasts, "
                    "up to {:.1f} MiB of host memory backs new blocks, and work on them is slow",
                    core().device().backend().name(), in_mib(size),
                    in_mib(core().quota().reserved()), in_mib(core().settings().overflow))));
  });
}

OverflowAdaptor::HeapPtr OverflowAdaptor::heap_of(Block& block) {
  if (!is_in_use()) return nullptr;
  const LockGuard lock(mutex_);
  const auto found = blocks_.find(&block);
  return found != blocks_.end() ? found->second.heap : nullptr;
}

void OverflowAdaptor::deallocate(Allocation allocation, Timeline& queue) {
  Block& block = *allocation.block;
  const HeapPtr heap = block.has_metadata ? heap_of(block) : nullptr;
  if (heap == nullptr) return below().deallocate(allocation, queue);
  QueueCache& cache = core().cache_of(queue);
  heap->core().cache_of(queue);
  if (core().metadata().is_last_user(block, queue)) {
    // This takes no memory, so that a layer above can always undo an allocation.
    const Fence freed = queue.close();
    const LockGuard lock(mutex_);
    core().count_free(block, cache);
    block.fence = freed.is_finished() ? Fence{} : freed;
    heap->core().central().put(&block);
    return forget(block);
  }
  FenceSet work = core().metadata().fence_all_work(block, queue);
  const LockGuard lock(mutex_);
  heap->core().central().prepare_to_put(work);
  core().count_free(block, cache);
  heap->core().release(block, std::move(work));
  forget(block);
}

void OverflowAdaptor::release(Block& block, FenceSet work) {
  const HeapPtr heap = heap_of(block);
  if (heap == nullptr) return below().release(block, std::move(work));
  const LockGuard lock(mutex_);
  heap->core().release(block, std::move(work));
  forget(block);
}

void OverflowAdaptor::forget(Block& block) {
  blocks_.erase(&block);
  --block_count_;
}

std::vector<OverflowAdaptor::HeapPtr> OverflowAdaptor::heaps(bool with_open_one) {
  const LockGuard lock(mutex_);
  std::vector<HeapPtr> found = closed_;
  if (with_open_one && open_ != nullptr) found.push_back(open_);
  return found;
}

OverflowAdaptor::HeapPtr OverflowAdaptor::heap_at(Address address) {
  for (const HeapPtr& heap : heaps(/*with_open_one=*/true)) {
    if (heap->has_address(address)) return heap;
  }
  return nullptr;
}

// Each heap's lock keeps its own records from going.
std::optional<Extent> OverflowAdaptor::find_containing(Address address) {
  const HeapPtr heap = heap_at(address);
  return heap != nullptr ? heap->core().find_containing(address) : below().find_containing(address);
}

Trimmed OverflowAdaptor::trim_closed() {
  Trimmed trimmed;
  // They outlive the lock, since a heap calls the driver as it goes.
  const std::vector<HeapPtr> closed = heaps(/*with_open_one=*/false);
  for (const HeapPtr& heap : closed) {
    trimmed += heap->trim();
    if (!heap->is_empty()) continue;
    const LockGuard lock(mutex_);
    if (heap->host_bytes() != 0) continue;  // A request that met it open has grown it since.
    if (std::erase(closed_, heap) != 0) driver_calls_ += heap->core().mapper().driver_calls();
  }
  return trimmed;
}

bool OverflowAdaptor::await_device_pages() {
  PollDeadline deadline(core().device().backend().queues(), core().settings().max_wait);
  for (;;) {
    const Trimmed trimmed = trim_closed();
    if (trimmed.released_bytes != 0) return true;
    if (trimmed.pending_bytes == 0 || device_bytes() == 0 || !deadline.pause()) return false;
    throw_if_interrupted();
  }
}

Trimmed OverflowAdaptor::trim(std::size_t bytes) {
  const bool is_whole = bytes >= core().quota().reserved();
  Trimmed trimmed = trim_closed();
  trimmed += below().trim(is_whole ? bytes : less_or_zero(bytes, trimmed.released_bytes));
  LockGuard lock(mutex_);
  const HeapPtr open = is_whole ? open_ : nullptr;
  lock.unlock();
  if (open != nullptr) trimmed += open->trim();
  return trimmed;
}

void OverflowAdaptor::inspect(HeapSnapshot& snapshot) {
  const LockGuard lock(mutex_);
  std::uint64_t driver_calls = driver_calls_;
  const auto add = [&](OverflowHeap& heap) {
    heap.core().central().inspect_free(snapshot);
    driver_calls += heap.core().mapper().driver_calls();
  };
  for (const HeapPtr& heap : closed_) add(*heap);
  if (open_ != nullptr) add(*open_);
  if (snapshot.has_items) {
    for (const auto& [block, entry] : blocks_) snapshot.unpooled_blocks.push_back(block);
  }
  below().inspect(snapshot);
  snapshot.stats.overflow_bytes = host_bytes();
  snapshot.stats.driver_calls += driver_calls;
}

std::size_t OverflowAdaptor::host_bytes() const {
  std::size_t bytes = open_ != nullptr ? open_->host_bytes() : 0;
  for (const HeapPtr& heap : closed_) bytes += heap->host_bytes();
  return bytes;
}

std::size_t OverflowAdaptor::reserved_bytes() {
  const LockGuard lock(mutex_);
  return host_bytes();
}

std::size_t OverflowAdaptor::device_bytes() {
  const LockGuard lock(mutex_);
  std::size_t bytes = 0;
  for (const HeapPtr& heap : closed_) bytes += heap->device_bytes();
  return bytes;
}

OverflowStats OverflowAdaptor::stats() {
  OverflowStats stats;
  for (const HeapPtr& heap : heaps(/*with_open_one=*/true)) {
    stats.allocated_bytes += heap->bytes_on_host(blocks_of(*heap, Blocks::kAll));
  }
  const LockGuard lock(mutex_);
  stats.reserved_bytes = host_bytes();
  stats.peak_reserved_bytes = std::max(peak_bytes_, stats.reserved_bytes);
  stats.allocations = allocations_;
  return stats;
}

void OverflowAdaptor::reset_peak() {
  const LockGuard lock(mutex_);
  peak_bytes_ = host_bytes();
}

void OverflowAdaptor::check_invariants() {
  for (const HeapPtr& heap : heaps(/*with_open_one=*/true)) heap->core().check_invariants();
}

std::vector<Extent> OverflowAdaptor::blocks_of(const OverflowHeap& heap, Blocks which) {
  const std::uint64_t epoch = core().device().family().capture_epoch();
  std::vector<Extent> found;
  const LockGuard lock(mutex_);
  for (const auto& [block, entry] : blocks_) {
    if (entry.heap.get() == &heap && (which == Blocks::kAll || entry.capture_epoch != epoch)) {
      found.push_back({block->address, block->size});
    }
  }
  std::ranges::sort(found, {}, &Extent::address);
  return found;
}

std::vector<OverflowAdaptor::Run> OverflowAdaptor::runs_on(Side side) {
  for (const HeapPtr& heap : heaps(/*with_open_one=*/false)) heap->finish_work();
  trim_closed();
  std::vector<Run> runs;
  for (const HeapPtr& heap : heaps(/*with_open_one=*/false)) {
    for (const Extent pages : heap->runs_on(side, blocks_of(*heap, Blocks::kAll))) {
      runs.push_back({heap, pages});
    }
  }
  return runs;
}

void OverflowAdaptor::close() {
  const LockGuard lock(mutex_);
  if (open_ != nullptr) closed_.push_back(open_);
  open_ = nullptr;
}

std::size_t OverflowAdaptor::bring_home(const std::function<void(std::size_t)>& make_room) {
  std::vector<Run> runs = runs_on(Side::kHost);
  for (const HeapPtr& heap : heaps(/*with_open_one=*/false)) {
    const std::vector<Extent> captured = blocks_of(*heap, Blocks::kSeenByCaptures);
    std::erase_if(runs, [&](const Run& run) { return has_one_of(run.pages, captured); });
  }
  std::size_t wanted = 0;
  for (const Run& run : runs) wanted += run.pages.size;
  if (wanted != 0) make_room(wanted);
  std::size_t moved = 0;
  for (const auto& [heap, pages] : runs) moved += heap->move(pages, Side::kDevice) ? pages.size : 0;
  return moved;
}

std::size_t OverflowAdaptor::leave_device() {
  for (const auto& [heap, pages] : runs_on(Side::kDevice)) {
    paused_runs_.push_back(pages);
    // The knob bounds what new blocks take, and not what a pause has to save.
    heap->core().set_limit(kUnlimited);
    heap->move(pages, Side::kHost);
  }
  return device_bytes();
}

// A graph that was captured while they were home runs on either side.
void OverflowAdaptor::return_to_device() {
  if (paused_runs_.empty()) return;
  for (const Run& run : runs_on(Side::kHost)) {
    const auto had_it = [&](Extent paused) { return paused.contains(run.pages.address); };
    if (std::ranges::any_of(paused_runs_, had_it)) run.heap->move(run.pages, Side::kDevice);
  }
  paused_runs_.clear();
}

void OverflowAdaptor::zero_blocks() {
  // A heap is zeroed whole, since another thread may be freeing its blocks and trimming it.
  for (const HeapPtr& heap : heaps(/*with_open_one=*/true)) heap->zero();
}

bool OverflowAdaptor::has_unfinished_work() {
  const LockGuard lock(mutex_);
  return (open_ != nullptr && open_->is_busy()) ||
         std::ranges::any_of(closed_, &OverflowHeap::is_busy);
}

void OverflowAdaptor::finish_work() {
  if (!has_unfinished_work()) return;
  for (const HeapPtr& heap : heaps(/*with_open_one=*/true)) {
    heap->finish_work();
    heap->trim();
  }
}

}  // namespace streampool::engine
