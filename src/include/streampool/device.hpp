#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "streampool/export.h"
#include "streampool/memory_kind.hpp"

struct streampool_backend_ops_t;

// Strings, vectors and shared pointers cross the C++ API. A program and a library that lay them out
// differently then fail to link, rather than misread each other's memory. The C API has no such
// bound.
#if defined(_GLIBCXX_USE_CXX11_ABI) && _GLIBCXX_USE_CXX11_ABI && !defined(_GLIBCXX_DEBUG)
#define STREAMPOOL_DETAIL_LAYOUT
#else
#define STREAMPOOL_DETAIL_LAYOUT __attribute__((abi_tag("another_standard_library_layout")))
#endif

namespace streampool {

namespace detail {
struct Access;
class DeviceState;
}  // namespace detail

class Pool;

enum class Backend {
  cuda,
  level_zero,
  host,    ///< Host memory, with a worker thread for each queue.
  sim,     ///< Addresses without bytes; queues run only when synchronized.
  custom,  ///< The program's own: see Device::custom.
};

/// The enumerator's own name, such as "cuda".
STREAMPOOL_API std::string_view to_string(Backend backend);

struct STREAMPOOL_DETAIL_LAYOUT BackendInfo {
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

/// Memory that a device may reach, as in SYCL's five USM queries.
enum class MemoryScope {
  host,
  device,
  single_shared,  ///< Shared memory of this device.
  cross_shared,   ///< Shared memory of other devices.
  system,         ///< The process's ordinary memory.
};

/// What a device's kernels can do with some memory.
struct MemoryCapabilities {
  bool access = false;
  bool atomic = false;
  bool concurrent = false;  ///< Access while the host or another device has it too.
  bool concurrent_atomic = false;
};

/// A shared handle to one device. No call changes the thread's current CUDA context.
///
/// Devices are of one family if they can share host memory and events: those of one Level Zero
/// context, all CUDA devices' primary contexts, or all simulated ones.
class STREAMPOOL_API STREAMPOOL_DETAIL_LAYOUT Device {
 public:
  /// On CUDA, the device's primary context: the one that the runtime API uses.
  explicit Device(Backend backend, int ordinal = 0);

  /// The caller's own CUcontext, or ze_context_handle_t and ze_device_handle_t. The context must
  /// outlive all that is made from the result. Blocks do not keep that in use: free them before the
  /// last handle goes.
  static Device wrap(Backend backend, void* native_context, void* native_device = nullptr);

  /// A new device, of a family of its own, behind the callbacks of backend.h. `ops` is copied, and
  /// unless this throws, its `release` is called for `state` once the device and its blocks have
  /// gone. Dropping the last handle waits for the queues' work, so no task may hold one.
  static Device custom(const streampool_backend_ops_t& ops, void* state = nullptr);

  Device(const Device&) = default;  // No move: a handle is never empty.
  Device& operator=(const Device&) = default;

  [[nodiscard]] Backend backend() const noexcept;
  /// A sub-device has that of the whole device.
  [[nodiscard]] int ordinal() const;
  [[nodiscard]] std::string name() const;
  /// The CUcontext or ze_context_handle_t, or a custom device's state; null on host and sim.
  [[nodiscard]] void* native() const;
  /// The ze_device_handle_t; null on other backends.
  [[nodiscard]] void* native_device() const;
  /// The tiles of a device, or the engines of a tile. Those that share memory share pools.
  [[nodiscard]] std::vector<Device> sub_devices() const;
  /// As the driver reports it.
  [[nodiscard]] MemoryInfo memory_info() const;
  /// Blocks until the work that every queue and stream of the device holds now is done. Its pools
  /// learn of that, as from Queue::synchronize. It would void a graph capture, and so throws while
  /// one is announced.
  void synchronize() const;

  /// Whether a pool of this kind can be made.
  [[nodiscard]] bool supports(MemoryKind kind) const;
  [[nodiscard]] MemoryCapabilities capabilities(MemoryScope scope) const;

  /// The pool that the whole process shares, the C functions included. For the two host kinds the
  /// family has one.
  [[nodiscard]] Pool default_pool(MemoryKind kind = MemoryKind::device) const;

  /// Whether `enable_peer_access` is allowed. False for the device itself and for another family.
  [[nodiscard]] bool can_access_peer(const Device& owner) const;
  /// This device's work may use all of `owner`'s memory, now and later, pooled or mapped. It is not
  /// counted: one `disable_peer_access` undoes any number. On Level Zero it is refused while the
  /// owner has mapped memory.
  void enable_peer_access(const Device& owner) const;
  /// No pending work of this device may still need the access.
  void disable_peer_access(const Device& owner) const;

  friend bool operator==(const Device& a, const Device& b) { return a.state_ == b.state_; }
  friend bool operator!=(const Device& a, const Device& b) { return !(a == b); }

 private:
  friend detail::Access;
  explicit Device(std::shared_ptr<detail::DeviceState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::DeviceState> state_;
};

}  // namespace streampool
