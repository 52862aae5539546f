#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "streampool/export.h"

namespace streampool {

namespace detail {
struct Access;
class DeviceState;
}  // namespace detail

class Pool;

enum class Backend {
  cuda,
  level_zero,
  host,  ///< Host memory, with a worker thread for each queue.
  sim,   ///< Addresses without bytes; queues run only when synchronized.
};

/// The enumerator's own name, such as "cuda".
STREAMPOOL_API std::string_view to_string(Backend backend);

struct BackendInfo {
  int device_count = 0;
  /// The driver or memory source in use; with no devices, the reason.
  std::string detail;
};

/// Loads the backend's driver, if there is one, and opens no device.
STREAMPOOL_API BackendInfo backend_info(Backend backend);

struct MemoryInfo {
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
};

/// A shared handle to one device. No call changes the thread's current CUDA context.
class STREAMPOOL_API Device {
 public:
  /// On CUDA, the device's primary context: the one that the runtime API uses.
  explicit Device(Backend backend, int ordinal = 0);

  /// The caller's own context (a CUcontext), which must outlive all that is made from the result.
  static Device wrap(Backend backend, void* native_context);

  Device(const Device&) = default;  // No move: a handle is never empty.
  Device& operator=(const Device&) = default;

  [[nodiscard]] Backend backend() const noexcept;
  [[nodiscard]] int ordinal() const;
  [[nodiscard]] std::string name() const;
  /// The CUcontext; null on host and sim.
  [[nodiscard]] void* native() const;
  /// As the driver reports it.
  [[nodiscard]] MemoryInfo memory_info() const;

  /// The pool that the whole process shares, the C functions included.
  [[nodiscard]] Pool default_pool() const;

  friend bool operator==(const Device&, const Device&) = default;

 private:
  friend detail::Access;
  explicit Device(std::shared_ptr<detail::DeviceState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::DeviceState> state_;
};

}  // namespace streampool
