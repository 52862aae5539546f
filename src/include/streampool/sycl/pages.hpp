// SYCL's virtual memory as the pages of backend.h. Not for direct use.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <sycl/sycl.hpp>
#include <utility>

#include "streampool/sycl/errors.hpp"

namespace streampool::sycl_ext::detail {

/// What a pool takes from SYCL at the least, and the most to which it aligns a block.
inline constexpr std::size_t kChunkSize = std::size_t{2} << 20;

class Pages {
 public:
  Pages(sycl::context context, sycl::device device)
      : context_(std::move(context)), device_(std::move(device)) {}

  /// 0 where pools are not to map. Other devices of the context can copy and, as peers, use what
  /// `malloc_device` gives, and SYCL has no call that opens a mapping to them.
  [[nodiscard]] std::size_t granularity() const {
    if (!device_.has(sycl::aspect::ext_oneapi_virtual_mem) || context_.get_devices().size() > 1) {
      return 0;
    }
    const std::size_t size =
        intel::get_mem_granularity(device_, context_, intel::granularity_mode::minimum);
    return size != 0 && kChunkSize % size == 0 ? size : 0;
  }

  /// SYCL does not say. CUDA's driver can, and Intel's refuses.
  [[nodiscard]] bool maps_twice() const {
    return device_.get_backend() == sycl::backend::ext_oneapi_cuda;
  }

  /// Null if it is refused, as older drivers do though the device has the aspect.
  void* reserve(std::size_t size, std::size_t alignment) {
    Reservation whole{0, size + alignment};  // SYCL takes no alignment.
    try {
      whole.start = intel::reserve_virtual_mem(whole.size, context_);
    } catch (const sycl::exception&) {
      return nullptr;
    }
    void* const aligned = reinterpret_cast<void*>((whole.start + alignment - 1) & ~(alignment - 1));
    const std::lock_guard lock(mutex_);
    reservations_[aligned] = whole;
    return aligned;
  }

  void unreserve(void* address) {
    const std::lock_guard lock(mutex_);
    const Reservation whole = reservations_.at(address);
    intel::free_virtual_mem(whole.start, whole.size, context_);
    reservations_.erase(address);
  }

  /// Null when memory has run out.
  [[nodiscard]] intel::physical_mem* create(std::size_t size) const {
    try {
      return new intel::physical_mem(device_, context_, size);
    } catch (const sycl::exception& failure) {
      if (failure.code() != sycl::errc::memory_allocation) throw;
      return nullptr;
    }
  }

  /// With the access that a pool asks for next, which spares it a call.
  static void map(void* address, std::size_t size, const intel::physical_mem& page) {
    page.map(reinterpret_cast<std::uintptr_t>(address), size,
             intel::address_access_mode::read_write);
  }

  void unmap(void* address, std::size_t size) const { intel::unmap(address, size, context_); }

  void set_access(void* address, std::size_t size, intel::address_access_mode mode) {
    if (mode != intel::address_access_mode::read_write) has_restricted_ = true;
    if (has_restricted_) intel::set_access_mode(address, size, mode, context_);
  }

 private:
  struct Reservation {
    std::uintptr_t start = 0;
    std::size_t size = 0;
  };

  const sycl::context context_;
  const sycl::device device_;
  std::atomic<bool> has_restricted_{false};
  std::mutex mutex_;
  std::map<void*, Reservation> reservations_;
};

}  // namespace streampool::sycl_ext::detail
