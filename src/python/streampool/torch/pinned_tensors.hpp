// Pinned tensors, as blocks of the default host pool.
#pragma once

#include <ATen/core/CachingHostAllocator.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "copy_waits.hpp"
#include "reservation.hpp"
#include "state.hpp"
#include "streampool/adapter_support.hpp"
#include "streampool/error.hpp"

namespace streampool::pytorch {

/// Its lock is not held while the pool allocates, frees or trims.
class PinnedTensors {
 public:
  explicit PinnedTensors(State& state) : state_(state) {}

  /// Throws OutOfMemory only once no freed block is left to wait for.
  void* allocate(std::size_t size) {
    const Pool& pool = open();
    collect();
    void* const address = take(pool, size);
    {
      const std::lock_guard lock(mutex_);
      blocks_.emplace(address, Pinned{size});
      active_count_.increase(1);
      active_bytes_.increase(rounded(size));
    }
    auto allocating = c10::make_scope_exit([&] { deallocate(address); });
    // A captured kernel may use it with no copy to tell of that.
    if (state_.may_be_capturing()) {
      const c10::cuda::CUDAStream stream = c10::cuda::getCurrentCUDAStream();
      if (capture_of(stream)) keep_for_capture(address, stream);
    }
    allocating.release();
    return address;
  }

  void deallocate(void* address) {
    std::unique_lock lock(mutex_);
    const auto found = blocks_.find(address);
    TORCH_CHECK(found != blocks_.end() && found->second.wait_count == 0,
                "invalid pinned pointer: ", address);
    Pinned& block = found->second;
    block.wait_count = block.streams.size();
    for (const c10::cuda::CUDAStream stream : block.streams) waits_.add(address, stream);
    if (block.wait_count != 0) return;
    forget(found);
    lock.unlock();
    give_back(address);
  }

  /// False if no live block holds the address.
  bool record_use(const void* inside, c10::Stream user) {
    std::unique_lock lock(mutex_);
    const auto found = find_live(inside);
    if (found == blocks_.end()) return false;
    const c10::cuda::CUDAStream stream(user);
    if (capture_of(stream)) {
      void* const address = found->first;
      lock.unlock();
      keep_for_capture(address, stream);
    } else if (std::ranges::count(found->second.streams, stream) == 0) {
      found->second.streams.push_back(stream);
    }
    return true;
  }

  void empty_cache() {
    const Pool* const pool = pool_;
    if (pool == nullptr) return;
    collect();
    state_.end_abandoned_captures();
    // The driver waits for the device to take pinned memory back, which would void a capture.
    if (state_.may_be_capturing()) return;
    std::unique_lock lock(mutex_);
    look();
    lock.unlock();
    pool->trim();
    lock.lock();
    reservation_.look_after_trim(detail::reservation_stats(*pool));
  }

  void add_stats_to(at::HostStats& stats) {
    collect();
    const std::lock_guard lock(mutex_);
    look();
    add_to(stats.active_requests, active_count_);
    add_to(stats.allocations, active_count_);
    add_to(stats.active_bytes, active_bytes_);
    add_to(stats.allocated_bytes, reservation_.bytes);
    stats.num_host_alloc += reservation_.take_calls;
    stats.num_host_free += reservation_.return_calls;
  }
  void reset_accumulated_stats() {
    const std::lock_guard lock(mutex_);
    look();
    reservation_.reset_accumulated();
    for (Stat* const stat : {&active_count_, &active_bytes_}) stat->reset_accumulated();
  }
  void reset_peak_stats() {
    const std::lock_guard lock(mutex_);
    look();
    if (const Pool* const pool = pool_) pool->reset_peaks();
    look();
    for (Stat* const stat : {&active_count_, &active_bytes_, &reservation_.bytes}) {
      stat->reset_peak();
    }
  }

 private:
  struct Pinned {
    std::size_t size = 0;
    std::vector<c10::cuda::CUDAStream> streams;
    /// Once it is freed, the streams that have yet to pass the free.
    std::size_t wait_count = 0;
  };
  using Blocks = std::map<void*, Pinned, std::less<>>;

  /// Direct file I/O needs whole pages, and programs count on getting them.
  static constexpr std::size_t kPage = 4096;

  const Pool& open() {
    if (const Pool* const pool = pool_) return *pool;
    // A rank must not leave a context on a GPU that is not its own.
    const std::optional<c10::DeviceIndex> in_use = c10::cuda::getDeviceIndexWithPrimaryContext();
    const Device device(Backend::cuda, in_use ? *in_use : c10::cuda::current_device());
    const Pool pool = device.default_pool(MemoryKind::host);
    const std::lock_guard lock(mutex_);
    if (pool_ == nullptr) pool_ = &handle_.emplace(pool);
    return *pool_;
  }

  void* take(const Pool& pool, std::size_t size) {
    for (;;) {
      try {
        return size > kPage / 2 ? take_pages(pool, size) : pool.allocate_sync(size, kAlignment);
      } catch (const OutOfMemory&) {
        if (!await_a_block()) throw;
      }
    }
  }
  /// For a page's alignment the pool would pad each new segment by 2 MiB. Blocks of whole pages
  /// have it anyway, unless another library's block lies before them.
  static void* take_pages(const Pool& pool, std::size_t size) {
    const std::size_t whole = rounded(size, kPage);
    void* const address = pool.allocate_sync(whole, kAlignment);
    if (reinterpret_cast<std::uintptr_t>(address) % kPage == 0) return address;
    pool.deallocate_sync(address);
    return pool.allocate_sync(whole, kPage);
  }
  bool await_a_block() {
    while (!collect()) {
      std::unique_lock lock(mutex_);
      if (!waits_.is_any_under_way()) return false;
      const std::int64_t freed = active_count_.freed;
      lock.unlock();
      std::this_thread::sleep_for(std::chrono::microseconds(100));
      lock.lock();
      if (active_count_.freed != freed) break;  // Another thread has given one back.
    }
    return true;
  }

  /// Gives the pool the freed blocks whose streams are done. False if there were none.
  bool collect() {
    std::unique_lock lock(mutex_);
    std::vector<void*> finished = waits_.take_finished();
    for (void*& address : finished) {
      const auto found = blocks_.find(address);
      if (--found->second.wait_count == 0) {
        forget(found);
      } else {
        address = nullptr;
      }
    }
    lock.unlock();
    std::erase(finished, nullptr);
    for (void* const address : finished) give_back(address);
    return !finished.empty();
  }
  void give_back(void* address) {
    try {
      handle_->deallocate_sync(address);
    } catch (const Error& error) {
      TORCH_WARN_ONCE("streampool could not free a pinned tensor: ", error.what());
    }
  }

  /// The pool keeps the block for as long as the stream's graph lives.
  void keep_for_capture(void* address, c10::cuda::CUDAStream stream) {
    std::unique_lock lock(state_.mutex);
    const Queue queue = state_.gpu(stream.device_index()).streams().ordinary(stream);
    lock.unlock();
    handle_->record_use(address, queue);
  }

  // These need the lock.

  Blocks::iterator find_live(const void* inside) {
    auto found = blocks_.upper_bound(inside);
    if (found == blocks_.begin()) return blocks_.end();
    const auto& [address, block] = *--found;
    const std::uintptr_t offset =
        reinterpret_cast<std::uintptr_t>(inside) - reinterpret_cast<std::uintptr_t>(address);
    return offset < block.size && block.wait_count == 0 ? found : blocks_.end();
  }
  void forget(Blocks::iterator block) {
    active_count_.decrease(1);
    active_bytes_.decrease(rounded(block->second.size));
    blocks_.erase(block);
  }
  void look() {
    if (handle_) reservation_.look(detail::reservation_stats(*handle_));
  }

  State& state_;
  std::mutex mutex_;
  std::optional<Pool> handle_;
  /// Set once `handle_` is.
  std::atomic<const Pool*> pool_{nullptr};
  /// Live ones, and freed ones that await a stream.
  Blocks blocks_;
  CopyWaits waits_;
  Stat active_count_;
  Stat active_bytes_;
  Reservation reservation_;
};

}  // namespace streampool::pytorch
