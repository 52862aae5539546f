// What the allocator's calls share, and how its caches are emptied.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "gpu.hpp"
#include "history.hpp"
#include "ledger.hpp"
#include "native.hpp"
#include "registrations.hpp"
#include "segments.hpp"

namespace streampool::pytorch {

/// Forked after CUDA had started: it can use none of that, and a lock may have been held.
inline constinit std::atomic<bool> is_forked_child = false;

/// The driver tells of a graph's end a moment after it has been destroyed.
inline void await_return(const std::vector<Pool>& pools, const std::set<void*>& parts) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(100);
  const auto is_held = [&](const BlockInfo& block) {
    return is_graph_memory(block) && parts.contains(block.address);
  };
  for (const Pool& pool : pools) {
    while (std::ranges::any_of(pool.snapshot().blocks, is_held) &&
           std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  }
}

/// The lock is not held while a pool allocates or frees.
struct State {
  State(caching::CUDAAllocator& native, bool is_mapped) : native(native), is_mapped(is_mapped) {}

  /// Opens it, which creates its context. Needs the lock.
  Gpu& gpu(c10::DeviceIndex device) {
    if (const auto found = gpus.find(device); found != gpus.end()) return found->second;
    TORCH_CHECK(device >= 0 && device < device_count, "streampool has no CUDA device ", int{device},
                ": is it a valid index, and has PyTorch initialized CUDA?");
    return gpus.try_emplace(device, device).first->second;
  }
  /// Null if it is not open. Needs the lock.
  Gpu* open_gpu(c10::DeviceIndex device) {
    const auto found = gpus.find(device);
    return found != gpus.end() ? &found->second : nullptr;
  }
  /// On any device.
  bool may_be_capturing() {
    const std::lock_guard lock(mutex);
    return std::ranges::any_of(gpus, [](const auto& at) { return at.second.may_be_capturing(); });
  }
  void end_abandoned_captures() {
    const std::lock_guard lock(mutex);
    for (auto& [device, gpu] : gpus) gpu.end_abandoned_captures();
  }
  /// PyTorch's own allocator empties the caches of all devices at once.
  void empty_native_cache(c10::MempoolId_t pool) {
    if (!may_be_capturing()) native.empty_cache(pool);
  }
  /// Trims the pools that `choose` gives. As PyTorch's own allocator does, it first waits for the
  /// device's work, unless a graph is being captured.
  void empty_cache(c10::DeviceIndex device,
                   std::vector<Pool> (PoolSet::*choose)() const = &PoolSet::all) {
    std::unique_lock lock(mutex);
    Gpu* const gpu = open_gpu(device);
    if (gpu == nullptr) return;
    gpu->end_abandoned_captures();
    gpu->renew_unused_graph_memory();
    gpu->pools().forget_released_if_empty();
    const std::vector<Pool> pools = (gpu->pools().*choose)();
    const bool has_released_pools =
        !gpu->released_parts.empty() || registrations.keeps_released(*gpu);
    lock.unlock();
    // The trim would void a capture that the pool has not heard of.
    if (pools.empty() || gpu->is_current_stream_capturing()) return;
    const auto has_pending = [](const Pool& pool) { return pool.stats().pending_bytes != 0; };
    if (has_released_pools || std::ranges::any_of(pools, has_pending)) await_frees(*gpu);
    lock.lock();
    gpu->figures().look();
    lock.unlock();
    for (const Pool& pool : pools) pool.trim();
    lock.lock();
    gpu->figures().look_after_trim();
    gpu->pools().forget_released_if_empty();
  }
  /// Until all that has been freed is idle, released pools included. Not during a capture.
  void await_frees(Gpu& gpu) {
    std::unique_lock lock(mutex);
    if (gpu.may_be_capturing()) return;
    lock.unlock();
    if (!gpu.try_synchronize()) return;
    lock.lock();
    gpu.figures().note_device_wait();
    gpu.renew_unused_graph_memory();
    registrations.end_released(gpu, ledger, history);
    const std::vector<Pool> pools = gpu.pools().all();
    const std::set<void*> parts = std::exchange(gpu.released_parts, {});
    lock.unlock();
    if (!parts.empty()) await_return(pools, parts);
    gpu.try_synchronize();  // For the memory that has come back since.
  }
  void collect_native_blocks(c10::DeviceIndex device) {
    std::unique_lock lock(mutex);
    if (!gpu(device).is_outside_every_pool()) return;
    lock.unlock();
    native.collect_finished_blocks(device);
  }

  Native native;
  /// Whether the pools map their memory. If so, install() has turned `expandable_segments` on.
  const bool is_mapped;
  std::atomic<int> device_count{0};

  std::mutex mutex;
  std::map<c10::DeviceIndex, Gpu> gpus;
  Ledger ledger;
  History history;
  Registrations registrations;
  std::vector<caching::OutOfMemoryObserver> observers;
};

}  // namespace streampool::pytorch
