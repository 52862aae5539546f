// Addresses and physical memory, taken apart. Misuse throws Error and changes nothing.
#pragma once

#include <cstddef>
#include <memory>

#include "streampool/device.hpp"
#include "streampool/export.h"
#include "streampool/queue.hpp"

namespace streampool {

namespace detail {
class AddressRangeState;
class MappingState;
class PhysicalMemoryState;
}  // namespace detail

struct VirtualMemoryInfo {
  bool supported = false;  ///< If not, the other fields are zero.
  /// A power of two. Every size, position, offset and hint is a multiple of it.
  std::size_t minimum_granularity = 0;
  /// A multiple of the minimum, which may be faster.
  std::size_t recommended_granularity = 0;
  /// Whether a Mapping may take less than the whole of a PhysicalMemory. False on CUDA.
  bool maps_parts = false;
};

STREAMPOOL_API VirtualMemoryInfo virtual_memory_info(const Device& device);

/// A shared handle to reserved addresses, which are freed after the last handle and the last
/// Mapping in them. Any number of threads may use one.
class STREAMPOOL_API AddressRange {
 public:
  /// The range starts at `hint` if the driver agrees. Throws OutOfMemory or Error.
  AddressRange(const Device& device, std::size_t size, void* hint = nullptr);

  AddressRange(const AddressRange&) = default;  // No move: a handle is never empty.
  AddressRange& operator=(const AddressRange&) = default;

  [[nodiscard]] Device device() const;
  template <typename T = void>
  [[nodiscard]] T* data() const noexcept {
    return static_cast<T*>(start());
  }
  [[nodiscard]] std::size_t size() const noexcept;

  friend bool operator==(const AddressRange& a, const AddressRange& b) {
    return a.state_ == b.state_;
  }
  friend bool operator!=(const AddressRange& a, const AddressRange& b) { return !(a == b); }

 private:
  friend detail::Access;
  [[nodiscard]] void* start() const noexcept;

  std::shared_ptr<detail::AddressRangeState> state_;
};

/// A shared handle to memory without an address, which goes back to the driver after the last
/// handle and the last Mapping of it. Any number of threads may use one.
class STREAMPOOL_API PhysicalMemory {
 public:
  /// Straight from the driver, and not cleared. The device's pools give back idle memory before
  /// this throws OutOfMemory.
  PhysicalMemory(const Device& device, std::size_t size);

  PhysicalMemory(const PhysicalMemory&) = default;  // No move: a handle is never empty.
  PhysicalMemory& operator=(const PhysicalMemory&) = default;

  [[nodiscard]] Device device() const;
  [[nodiscard]] std::size_t size() const noexcept;

  friend bool operator==(const PhysicalMemory& a, const PhysicalMemory& b) {
    return a.state_ == b.state_;
  }
  friend bool operator!=(const PhysicalMemory& a, const PhysicalMemory& b) { return !(a == b); }

 private:
  friend detail::Access;

  std::shared_ptr<detail::PhysicalMemoryState> state_;
};

enum class AccessMode { none, read, read_write };

/// Owns one mapping of physical memory into a range, and keeps both alive.
///
/// Unmapping does NOT wait for queues, and work that is still pending then faults. Name each queue
/// that uses the mapping with `record_use`, and it does wait for those.
class STREAMPOOL_API Mapping {
 public:
  /// Empty, like one that was unmapped or moved from. It has no access to get or set.
  Mapping() noexcept;
  /// Maps all of `memory`, `position` bytes into `range`. The memory's own device gets `mode`, and
  /// other devices get none. Throws OutOfMemory or Error.
  Mapping(const AddressRange& range, std::size_t position, const PhysicalMemory& memory,
          AccessMode mode = AccessMode::read_write);
  /// Maps `size` bytes from `offset` in `memory`. See VirtualMemoryInfo::maps_parts.
  Mapping(const AddressRange& range, std::size_t position, const PhysicalMemory& memory,
          std::size_t offset, std::size_t size, AccessMode mode = AccessMode::read_write);

  Mapping(Mapping&& other) noexcept;
  Mapping& operator=(Mapping&& other) noexcept;
  /// Unmaps. A failure is logged, and the memory stays mapped for good.
  ~Mapping();

  template <typename T = void>
  [[nodiscard]] T* data() const noexcept {
    return static_cast<T*>(start());
  }
  [[nodiscard]] std::size_t size() const noexcept;

  /// For the memory's own device.
  [[nodiscard]] AccessMode access() const;
  void set_access(AccessMode mode);
  /// For any device of the same backend.
  [[nodiscard]] AccessMode access(const Device& device) const;
  void set_access(AccessMode mode, const Device& device);

  /// From now on, unmapping and taking access away first block until the work that `queue` holds
  /// by then is done. Keeps the queue alive.
  void record_use(const Queue& queue);

  /// Leaves the mapping empty, if it is not already, and its addresses free for another.
  void unmap();

 private:
  [[nodiscard]] void* start() const noexcept;

  std::unique_ptr<detail::MappingState> state_;
};

}  // namespace streampool
