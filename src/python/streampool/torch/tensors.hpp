// Allocation, frees and uses on other streams.
#pragma once

#include <c10/core/impl/GPUTrace.h>

#include <algorithm>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "state.hpp"
#include "streampool/adapter_support.hpp"
#include "streampool/error.hpp"

namespace streampool::pytorch {

class Tensors {
 public:
  explicit Tensors(State& state) : state_(state) {}

  /// The warm path, which takes no lock of the adapter's. Null if the request needs `allocate`.
  void* try_allocate_plain(std::size_t size, c10::DeviceIndex device, cudaStream_t stream) {
    Ledger& ledger = state_.ledger;
    const std::optional<Homes::Id> id = ledger.homes().find(device, stream);
    if (!id || size == 0 || size > kLargestPlainBlock) return nullptr;
    const Home& home = ledger.homes()[*id];
    Gpu& gpu = *home.gpu;
    if (gpu.has_routes() || state_.history.has_listeners() || is_asked_to_be_native()) {
      return nullptr;
    }
    const PlainBlock plain{.requested = size, .home = *id};
    void* address = nullptr;
    try {
      address = gpu.pool().allocate(rounded(size), *home.queue, kAlignment);
    } catch (const OutOfMemory&) {
      Block block = ledger.describe(plain);
      address = take_again(gpu, std::nullopt, block);
      return hand_out(gpu, address, std::move(block));
    }
    if (!ledger.try_add_plain(address, plain))
      return hand_out(gpu, address, ledger.describe(plain));
    gpu.pools().note_peak();
    tell_profilers(gpu, address, static_cast<std::int64_t>(rounded(size)));
    return address;
  }

  void* allocate(std::size_t size, c10::cuda::CUDAStream stream) {
    if (size == 0) return nullptr;
    Block block{.requested = size,
                .device = stream.device_index(),
                .stream = stream.stream(),
                .context = state_.history.gather(caching::RecordContext::STATE)};
    std::unique_lock lock(state_.mutex);
    Gpu& gpu = state_.gpu(block.device);
    block.queue = gpu.streams().lasting_home(stream);
    if (block.queue != nullptr) {
      state_.ledger.add_home({block.device, block.stream, block.queue, &gpu});
    }
    const std::shared_ptr<const Queue> external =
        block.queue == nullptr ? gpu.streams().external_home(block.stream) : nullptr;
    block.external_queue = external;
    block.private_pool = gpu.route(block.stream);
    std::optional<GraphMemory> memory;
    if (block.private_pool != kNoPool) {
      const PrivatePool& pool = gpu.private_pool(block.private_pool);
      block.is_native = !pool.memory;
      block.mem_pool = pool.mem_pool != nullptr ? pool.mem_pool : pool.region;
      if (pool.mem_pool == nullptr || needs_graph_memory(gpu, *pool.mem_pool, stream)) {
        memory = pool.memory;
      }
    } else {
      block.is_native = is_asked_to_be_native();
    }
    lock.unlock();

    void* address = nullptr;
    try {
      address = take(gpu, memory, block);
    } catch (const OutOfMemory&) {
      address = take_again(gpu, memory, block);
    } catch (const c10::OutOfMemoryError&) {
      address = take_native_again(gpu, block);
    }
    return hand_out(gpu, address, std::move(block));
  }

  void deallocate(void* address) {
    if (address == nullptr) return;
    const std::optional<PlainBlock> plain =
        state_.history.has_listeners() ? std::nullopt : state_.ledger.remove_plain(address);
    if (!plain) return deallocate_any(address);
    const Home& home = state_.ledger.homes()[plain->home];
    free_or_warn([&] { home.gpu->pool().deallocate(address, *home.queue); });
    tell_profilers(*home.gpu, address, -static_cast<std::int64_t>(rounded(plain->requested)));
  }

  void record_use(void* address, c10::cuda::CUDAStream stream) {
    std::unique_lock lock(state_.mutex);
    const std::optional<Block> block = state_.ledger.find(address);
    TORCH_CHECK(block.has_value(), "invalid device pointer: ", address);
    if (block->is_native) {
      lock.unlock();
      return state_.native.record_use(address, stream);
    }
    if (stream.device_index() == block->device && stream.stream() == block->stream) return;
    const Pool& pool = state_.gpu(block->device).pool_of(*block);
    const Queue queue = state_.gpu(stream.device_index()).streams().ordinary(stream);
    lock.unlock();
    pool.record_use(address, queue);
  }

 private:
  /// Programs turn the setting off for tensors that legacy IPC or a network card is to reach.
  [[nodiscard]] bool is_asked_to_be_native() const {
    return state_.is_mapped && !says_expandable_segments();
  }

  void* hand_out(Gpu& gpu, void* address, Block block) {
    const auto size = static_cast<std::int64_t>(rounded(block.requested));
    std::unique_lock lock(state_.mutex);
    state_.history.record(History::Action::ALLOC, address, block, block.context);
    state_.ledger.add(address, std::move(block));
    lock.unlock();
    gpu.pools().note_peak();
    tell_profilers(gpu, address, size);
    return address;
  }

  void deallocate_any(void* address) {
    const Context stack = state_.history.gather(caching::RecordContext::ALL);
    std::unique_lock lock(state_.mutex);
    const std::optional<Block> removed = state_.ledger.remove(address);
    TORCH_CHECK(removed.has_value(), "invalid device pointer: ", address);
    const Block& block = *removed;
    for (const auto action : {History::Action::FREE_REQUESTED, History::Action::FREE_COMPLETED}) {
      state_.history.record(action, address, block, stack ? stack : block.context);
    }
    const Gpu& gpu = state_.gpu(block.device);
    const bool is_withheld = block.is_direct() && block.mem_pool->is_fixed;
    if (is_withheld) block.mem_pool->withheld.insert(address);
    lock.unlock();
    free_or_warn([&] {
      is_withheld ? block.mem_pool->pool.set_tag(address, detail::kWithheldTag)
                  : give_back(gpu, address, block);
    });
    tell_profilers(gpu, address, -static_cast<std::int64_t>(rounded(block.requested)));
  }

  /// Tensors are freed in destructors, and also after the driver has failed or gone.
  template <typename Free>
  static void free_or_warn(const Free& free) {
    try {
      free();
    } catch (const Error& error) {
      TORCH_WARN_ONCE("streampool could not free a tensor: ", error.what());
    }
  }

  /// Needs the lock.
  bool needs_graph_memory(Gpu& gpu, MemPool& mem_pool, c10::cuda::CUDAStream stream) {
    const auto capture = gpu.may_be_capturing() ? capture_of(stream) : std::nullopt;
    if (!capture) return mem_pool.is_fixed;
    if (std::exchange(mem_pool.capture, capture) == capture) return true;
    if (!gpu.is_capturing_to(mem_pool.id)) {
      mem_pool.has_uncounted_graphs = true;
      gpu.announce_capture_to(mem_pool.id, stream);
    }
    // On PyTorch's allocator a graph may go on using a tensor of its pool that has been freed, such
    // as a workspace from the warm-up. So the graph keeps them all.
    const Queue queue = gpu.streams().ordinary(stream);
    for (const auto& [address, block] : state_.ledger.blocks_of(mem_pool.id)) {
      if (block.is_direct() && block.device == stream.device_index()) {
        mem_pool.pool.record_use(address, queue);
      }
    }
    return true;
  }

  void* take(const Gpu& gpu, const std::optional<GraphMemory>& memory, Block& block) {
    if (block.is_native) return state_.native.allocate(block);
    block.is_in_graph_memory = memory.has_value();
    // `allocate` keeps an external stream's queue in being.
    const Queue& queue = block.queue != nullptr ? *block.queue : *block.external_queue.lock();
    const std::size_t size = rounded(block.requested);
    return memory ? memory->allocate(size, queue, kAlignment)
                  : gpu.pool_of(block).allocate(size, queue, kAlignment);
  }

  void* take_again(Gpu& gpu, const std::optional<GraphMemory>& memory, Block& block) {
    // These free the tensors that other processes have finished with.
    for (const std::string& name : c10::FreeCudaMemoryCallbacksRegistry()->Keys()) {
      c10::FreeCudaMemoryCallbacksRegistry()->Create(name)->Execute();
    }
    std::vector<std::pair<std::shared_ptr<MemPool>, std::optional<GraphMemory>>> helpers;
    std::vector<c10::MempoolId_t> native_helpers;
    {
      const std::lock_guard lock(state_.mutex);
      ++state_.ledger.usage(block.device).retries;
      gpu.end_abandoned_captures();
      for (const auto& [id, pool] : gpu.private_pools()) {
        if (!pool.helps_when_out_of_memory || block.private_pool != kNoPool) continue;
        if (!pool.memory) native_helpers.push_back(id);
        if (pool.mem_pool == nullptr) continue;
        if (!pool.mem_pool->is_fixed) helpers.emplace_back(pool.mem_pool, std::nullopt);
        if (pool.memory->reserved_bytes() != 0) helpers.emplace_back(pool.mem_pool, pool.memory);
      }
    }
    for (const auto& [mem_pool, graph_memory] : helpers) {
      Block borrowed = block;
      borrowed.private_pool = mem_pool->id;
      borrowed.mem_pool = mem_pool;
      try {
        void* const address = take(gpu, graph_memory, borrowed);
        block = std::move(borrowed);
        return address;
      } catch (const OutOfMemory&) {
        continue;
      }
    }
    for (const c10::MempoolId_t& id : native_helpers) {
      if (void* const address = borrow(gpu, id, block)) return address;
    }
    state_.empty_native_cache(kNoPool);
    // The pool gives up after `max_wait`, where PyTorch's own waits for as long as it takes.
    state_.await_frees(gpu);
    try {
      return take(gpu, memory, block);
    } catch (const OutOfMemory& report) {
      tell_of_failure(gpu, block);
      // Other libraries look for the first sentence.
      C10_THROW_ERROR(OutOfMemoryError,
                      c10::str("CUDA out of memory. Tried to allocate ",
                               c10::CachingAllocator::format_size(block.requested), " on GPU ",
                               int{block.device}, ". streampool reports ", report.what()));
    }
  }

  /// From a MemPool with an allocator of its own, or null. It must not grow: with NCCL that takes
  /// every rank.
  void* borrow(Gpu& gpu, c10::MempoolId_t id, Block& block) {
    // Only one thread may allocate to such a pool at a time.
    const std::lock_guard borrowing(borrowing_);
    state_.collect_native_blocks(block.device);
    std::unique_lock lock(state_.mutex);
    // A pool that is being dropped stops helping first.
    if (!gpu.has_own_allocator(id) || !gpu.private_pool(id).helps_when_out_of_memory ||
        gpu.is_allocating_to(id)) {
      return nullptr;
    }
    const auto inside = state_.native.enter(block.device, id);
    lock.unlock();
    if (!state_.native.has_room(id, block)) return nullptr;
    void* const address = state_.native.allocate(block);
    block.private_pool = id;
    block.is_native = true;
    return address;
  }

  void* take_native_again(const Gpu& gpu, const Block& block) {
    {
      const std::lock_guard lock(state_.mutex);
      ++state_.ledger.usage(block.device).retries;
    }
    state_.empty_native_cache(kNoPool);
    state_.empty_cache(block.device);
    try {
      return state_.native.allocate(block);
    } catch (const c10::OutOfMemoryError&) {
      tell_of_failure(gpu, block);
      throw;
    }
  }

  void tell_of_failure(const Gpu& gpu, const Block& block) {
    const auto [free_bytes, total_bytes] = gpu.device().memory_info();
    std::unique_lock lock(state_.mutex);
    const std::size_t allocated = gpu.pools().allocated_bytes();
    const std::size_t reserved = gpu.pools().reserved_bytes();
    ++state_.ledger.usage(block.device).failures;
    // This entry has the free bytes in place of an address.
    state_.history.record(History::Action::OOM, reinterpret_cast<void*>(free_bytes), block,
                          block.context);
    const std::vector<caching::OutOfMemoryObserver> observers = state_.observers;
    lock.unlock();
    c10::reportOutOfMemoryToProfiler(static_cast<std::int64_t>(block.requested), allocated,
                                     reserved, {c10::kCUDA, block.device});
    for (const caching::OutOfMemoryObserver& observer : observers) {
      observer(block.device, block.requested, std::min(total_bytes, gpu.pool().limit()),
               free_bytes);
    }
  }

  void give_back(const Gpu& gpu, void* address, const Block& block) {
    if (block.is_native) return state_.native.deallocate(address);
    const Pool& pool = gpu.pool_of(block);
    if (block.queue != nullptr) return pool.deallocate(address, *block.queue);
    const std::shared_ptr<const Queue> external = block.external_queue.lock();
    if (external == nullptr) {
      gpu.await_device_at_free(pool, address);
    } else if (c10::cuda::getCurrentCUDAStream(block.device).stream() == block.stream) {
      return pool.deallocate(address, *external);
    }
    // This leaves the stream alone, which may have been destroyed.
    pool.deallocate_sync(address);
  }

  void tell_profilers(const Gpu& gpu, void* address, std::int64_t change) {
    if (const c10::impl::PyInterpreter* const tracer = c10::impl::GPUTrace::get_trace()) {
      const auto number = reinterpret_cast<std::uintptr_t>(address);
      change > 0 ? (*tracer)->trace_gpu_memory_allocation(c10::kCUDA, number)
                 : (*tracer)->trace_gpu_memory_deallocation(c10::kCUDA, number);
    }
    if (c10::memoryProfilingEnabled()) report_usage(gpu, address, change);
  }
  void report_usage(const Gpu& gpu, void* address, std::int64_t change) {
    const auto device = static_cast<c10::DeviceIndex>(gpu.device().ordinal());
    std::unique_lock lock(state_.mutex);
    const std::int64_t allocated = state_.ledger.usage(device).allocated_bytes();
    const std::size_t reserved = gpu.pools().reserved_bytes();
    lock.unlock();
    c10::reportMemoryUsageToProfiler(address, change, allocated, reserved, {c10::kCUDA, device});
  }

  State& state_;
  std::mutex borrowing_;
};

}  // namespace streampool::pytorch
