// PyTorch's HostAllocator, which serves pin_memory.
#pragma once

#include <ATen/core/CachingHostAllocator.h>
#include <torch/headeronly/version.h>

#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "pinned_tensors.hpp"

namespace streampool::pytorch {

/// PyTorch's own goes on serving a HostMemPool, and everything while it keeps a history. So it
/// hears of all pools and captures.
class HostAllocator final : public at::HostAllocator {
 public:
  /// It does not start CUDA.
  static void install(State& state) {
    // Never destroyed: tensors outlive everything.
    installed = new HostAllocator(state, *at::getHostAllocator(at::kCUDA));
    for (int priority = 0; priority <= UINT8_MAX && at::getHostAllocator(at::kCUDA) != installed;
         ++priority) {
      at::setHostAllocator(at::kCUDA, installed, static_cast<std::uint8_t>(priority));
    }
  }
  static inline HostAllocator* installed = nullptr;

  c10::DataPtr allocate(std::size_t size) override {
    if (is_forked_child || is_left_to_native()) return native_.allocate(size);
    void* const address = size != 0 ? take(size) : nullptr;
    return {address, address, &delete_block, c10::kCPU};
  }
  void copy_data(void* to, const void* from, std::size_t size) const override {
    default_copy_data(to, from, size);
  }
  /// A tensor that wraps another's memory, as through NumPy, has a context of its own.
  bool record_event(void* address, void* context, c10::Stream stream) override {
    if (is_forked_child) return false;
    return tensors_.record_use(context, stream) || tensors_.record_use(address, stream) ||
           native_.record_event(address, context, stream);
  }
  void empty_cache() override {
    if (is_forked_child) return;
    tensors_.empty_cache();
    native_.empty_cache();
  }

  at::HostStats get_stats() override {
    at::HostStats stats = native_.get_stats();
    if (!is_forked_child) tensors_.add_stats_to(stats);
    return stats;
  }
  void reset_accumulated_stats() override {
    native_.reset_accumulated_stats();
    if (!is_forked_child) tensors_.reset_accumulated_stats();
  }
  void reset_peak_stats() override {
    native_.reset_peak_stats();
    if (!is_forked_child) tensors_.reset_peak_stats();
  }

  void begin_allocate_to_pool(c10::MempoolId_t id,
                              std::function<bool(c10::Stream)> filter) override {
    native_.begin_allocate_to_pool(id, std::move(filter));
  }
  void end_allocate_to_pool(c10::MempoolId_t id) override { native_.end_allocate_to_pool(id); }
  void release_pool(c10::MempoolId_t id) override { native_.release_pool(id); }

#if TORCH_VERSION_MINOR >= 14
  void record_history(bool is_enabled, caching::CreateContextFn gatherer, std::size_t capacity,
                      caching::RecordContext when, bool clear) override {
    native_.record_history(is_enabled, gatherer, capacity, when, clear);
  }
  [[nodiscard]] bool is_history_enabled() const override { return native_.is_history_enabled(); }
  std::vector<at::HostSegmentInfo> get_segments() override { return native_.get_segments(); }
  std::vector<caching::TraceEntry> get_traces() override { return native_.get_traces(); }
  void record_external_register(void* address, std::size_t size) override {
    native_.record_external_register(address, size);
  }
  void record_external_unregister(void* address) override {
    native_.record_external_unregister(address);
  }
#endif

#if TORCH_VERSION_MINOR >= 16
  void create_pool(c10::MempoolId_t id) override { native_.create_pool(id); }
  void begin_allocate_current_thread_to_pool(c10::MempoolId_t id) override {
    native_.begin_allocate_current_thread_to_pool(id);
    ++entered_pool_count;
  }
  void end_allocate_current_thread_to_pool(c10::MempoolId_t id) override {
    native_.end_allocate_current_thread_to_pool(id);
    --entered_pool_count;
  }
  int get_pool_use_count(c10::MempoolId_t id) override { return native_.get_pool_use_count(id); }
  bool retain_pool(c10::MempoolId_t id) override { return native_.retain_pool(id); }
  bool is_host_mem_pool(c10::MempoolId_t id) override { return native_.is_host_mem_pool(id); }
#endif

 private:
  HostAllocator(State& state, at::HostAllocator& native) : tensors_(state), native_(native) {}

  static void delete_block(void* address) {
    if (address != nullptr && !is_forked_child) installed->tensors_.deallocate(address);
  }

  [[nodiscard]] bool is_left_to_native() const {
#if TORCH_VERSION_MINOR >= 14
    if (native_.is_history_enabled()) return true;
#endif
    return entered_pool_count != 0;
  }

  void* take(std::size_t size) {
    try {
      return tensors_.allocate(size);
    } catch (const OutOfMemory& report) {
      C10_THROW_ERROR(
          OutOfMemoryError,
          c10::str("CUDA out of memory. Tried to pin ", c10::CachingAllocator::format_size(size),
                   " of host memory. streampool reports ", report.what()));
    }
  }

  static inline thread_local int entered_pool_count = 0;

  PinnedTensors tensors_;
  at::HostAllocator& native_;
};

}  // namespace streampool::pytorch
