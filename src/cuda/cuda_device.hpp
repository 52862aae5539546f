// What the calls on raw CUDA streams know of each device's primary context.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <functional>

#include "src/api/native_streams.hpp"
#include "src/cuda/driver.hpp"
#include "src/cuda/driver_mem_pool.hpp"
#include "streampool/pool.hpp"

namespace streampool::c_api {

/// Makes a driver call as the runtime would: on device 0 if the thread has no current context, and
/// in a context that starts again if it has been reset.
void call_driver(const char* name, const std::function<CUresult()>& call);

/// Never destroyed, like the device that it points to.
class CudaDevice {
 public:
  /// Null until `at` has opened it.
  static const CudaDevice* find(int ordinal) {
    const auto index = static_cast<std::size_t>(ordinal);
    return index < kMaxDevices ? opened[index].load(std::memory_order_acquire) : nullptr;
  }
  static const CudaDevice& at(int ordinal) {
    const CudaDevice* const known = find(ordinal);
    return known != nullptr ? *known : open(ordinal);
  }
  /// Null unless `at` has opened the device whose primary context this is.
  static const CudaDevice* find(CUcontext context);
  /// Null unless the context is a primary one.
  static const CudaDevice* of(CUcontext context);

  [[nodiscard]] const Device& device() const { return device_; }
  [[nodiscard]] detail::DeviceState& state() const { return *detail::Access::state(device_); }
  [[nodiscard]] CUcontext context() const { return context_; }
  [[nodiscard]] const Pool& default_pool() const { return default_pool_; }
  [[nodiscard]] const engine::Pool& default_engine() const { return default_engine_; }

  /// Those of the default pool.
  [[nodiscard]] const detail::NativeStreams& streams() const { return streams_; }
  [[nodiscard]] detail::NativeStreams streams(const Pool& pool) const {
    return {pool, state(), streams_outlive_pool_};
  }

  [[nodiscard]] DriverMemPool& driver_mem_pool() const { return driver_mem_pool_; }

 private:
  static constexpr std::size_t kMaxDevices = 1024;

  explicit CudaDevice(int ordinal);
  static const CudaDevice& open(int ordinal);

  static inline constinit std::array<std::atomic<const CudaDevice*>, kMaxDevices> opened{};

  const Device device_;
  CUcontext context_;
  const Pool default_pool_;
  const engine::Pool& default_engine_;
  const bool streams_outlive_pool_;
  const detail::NativeStreams streams_;
  mutable DriverMemPool driver_mem_pool_{default_pool_, call_driver};
};

}  // namespace streampool::c_api
