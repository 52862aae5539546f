// The process's table of SYCL devices and their default pools. Not for direct use.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <string>
#include <sycl/sycl.hpp>
#include <utility>
#include <vector>

#include "streampool/adapter_support.hpp"
#include "streampool/export.h"
#include "streampool/pool.hpp"
#include "streampool/sycl/errors.hpp"
#include "streampool/sycl/provider.hpp"

namespace streampool::sycl_ext::detail {

class Source;

/// What a memory_pool points to.
struct PoolState {
  PoolState(Source& its_source, const Pool& its_pool) : source(its_source), pool(its_pool) {}

  Source& source;
  const Pool pool;
  const MemoryKind kind = pool.kind();
  std::atomic<std::size_t> threshold{0};
  bool is_zeroed = false;
  bool is_over_allocation = false;
};

inline MemoryKind to_kind(sycl::usm::alloc kind) {
  switch (kind) {
    case sycl::usm::alloc::device:
      return MemoryKind::device;
    case sycl::usm::alloc::host:
      return MemoryKind::host;
    case sycl::usm::alloc::shared:
      return MemoryKind::shared;
    default:
      fail(sycl::errc::invalid, "the kind of memory must be device, host or shared");
  }
}

/// Where pools get their memory: one device of a context, or the context's host memory. SYCL does
/// not tell when a program has dropped a context, so a source lasts as long as the process.
class Source {
 public:
  static Source& of_device(const sycl::context& context, const sycl::device& device) {
    return find_or_add(context, &device);
  }
  static Source& of_host(const sycl::context& context) { return find_or_add(context, nullptr); }
  static Source& of(const sycl::context& context, const sycl::device& device, MemoryKind kind) {
    return kind == MemoryKind::host ? of_host(context) : of_device(context, device);
  }
  /// Null if that is what no source's Device has for `native()`.
  static Source* find(const void* native) {
    return find_if([&](const Source& source) { return source.has_native(native); });
  }

  [[nodiscard]] bool has_native(const void* native) const { return native == &provider_; }
  [[nodiscard]] const sycl::context& context() const { return provider_.context(); }
  [[nodiscard]] const sycl::device& sycl_device() const { return provider_.device(); }
  [[nodiscard]] const Device& device() const { return device_; }
  [[nodiscard]] std::size_t memory_size(MemoryKind kind) const {
    return provider_.memory_info(kind).total_bytes;
  }

  void check_supports(MemoryKind kind) const {
    if (sycl_device().has(aspect_of(kind))) return;
    fail(sycl::errc::feature_not_supported,
         device_.name() + " has no " + std::string(to_string(kind)) + " memory");
  }

  const std::shared_ptr<PoolState>& default_pool(MemoryKind kind) {
    DefaultPool& known = default_pools_[static_cast<std::size_t>(kind)];
    if (!known.is_open.load(std::memory_order_acquire)) open(known, kind);
    return known.state;
  }

  /// Device memory for commands that are to have no effect.
  void* scratch_byte() {
    const std::lock_guard lock(mutex_);
    if (scratch_byte_ == nullptr) scratch_byte_ = sycl::malloc_device(1, sycl_device(), context());
    if (scratch_byte_ == nullptr) fail(sycl::errc::memory_allocation, "out of memory for one byte");
    return scratch_byte_;
  }

  /// Runs `allocate`, once more if other sources' pools held memory that SYCL then lacked.
  template <typename Allocate>
  void* making_room(Allocate allocate) {
    try {
      return allocate();
    } catch (const OutOfMemory&) {
      if (!provider_.take_refusal() || trim_others() == 0) throw;
    }
    return allocate();
  }

 private:
  struct DefaultPool {
    std::atomic<bool> is_open{false};
    std::shared_ptr<PoolState> state;
  };

  /// Sources are only ever added, so it is read with no lock.
  struct Table {
    std::mutex mutex;
    std::atomic<Source*> newest{nullptr};
  };

  Source(const sycl::context& context, const sycl::device& device, bool is_host, Source* older)
      : provider_(context, device, is_host), older_(older) {}

  // Visible, so that a program and its shared libraries have one.
  STREAMPOOL_API static Table& table() {
    static Table sources;
    return sources;
  }

  template <typename Matches>
  static Source* find_if(Matches matches) {
    Source* source = table().newest.load(std::memory_order_acquire);
    while (source != nullptr && !matches(*source)) source = source->older_;
    return source;
  }

  /// `device` is null for host memory.
  static Source& find_or_add(const sycl::context& context, const sycl::device* device) {
    const auto matches = [&](const Source& source) {
      return source.context() == context &&
             (source.provider_.is_host() ? device == nullptr
                                         : device != nullptr && source.sycl_device() == *device);
    };
    if (Source* const known = find_if(matches)) return *known;
    if (device != nullptr) check_membership(context, *device);
    trim_for(context);
    const std::lock_guard lock(table().mutex);
    if (Source* const known = find_if(matches)) return *known;
    table().newest = new Source(context, device != nullptr ? *device : host_user(context),
                                device == nullptr, table().newest);
    return *table().newest;
  }

  /// A new context may mean that the program has dropped the others, whose default pools would then
  /// hold their memory for good.
  static void trim_for(const sycl::context& context) {
    if (find_if([&](const Source& source) { return source.context() == context; })) return;
    for (Source* source = table().newest; source != nullptr; source = source->older_) {
      for (const DefaultPool& known : source->default_pools_) {
        if (known.is_open) streampool::detail::free_or_log([&] { known.state->pool.trim(); });
      }
    }
  }

  std::size_t trim_others() const {
    std::size_t released = 0;
    for (const Pool& pool : all_pools()) {
      const Source* const source = find(pool.device().native());
      if (source != nullptr && source != this) released += pool.trim();
    }
    return released;
  }

  static void check_membership(const sycl::context& context, sycl::device device) {
    const std::vector<sycl::device> members = context.get_devices();
    while (std::find(members.begin(), members.end(), device) == members.end()) {
      if (!is_sub_device(device)) fail(sycl::errc::invalid, "the device is not of the context");
      device = device.get_info<sycl::info::device::parent_device>();
    }
  }

  static sycl::device host_user(const sycl::context& context) {
    const std::vector<sycl::device> members = context.get_devices();
    const auto found = std::find_if(members.begin(), members.end(), [](const sycl::device& device) {
      return device.has(aspect_of(MemoryKind::host));
    });
    return found != members.end() ? *found : members.front();
  }

  static sycl::aspect aspect_of(MemoryKind kind) {
    if (kind == MemoryKind::device) return sycl::aspect::usm_device_allocations;
    return kind == MemoryKind::host ? sycl::aspect::usm_host_allocations
                                    : sycl::aspect::usm_shared_allocations;
  }

  [[gnu::noinline]] void open(DefaultPool& known, MemoryKind kind) {
    check_supports(kind);
    const std::lock_guard lock(mutex_);
    if (known.is_open) return;
    known.state = std::make_shared<PoolState>(*this, device_.default_pool(kind));
    known.is_open = true;
  }

  Provider provider_;
  const Device device_ = provider_.open();
  Source* const older_;
  std::mutex mutex_;
  void* scratch_byte_ = nullptr;
  std::array<DefaultPool, static_cast<std::size_t>(MemoryKind::read_only_shared) + 1>
      default_pools_;
};

}  // namespace streampool::sycl_ext::detail
