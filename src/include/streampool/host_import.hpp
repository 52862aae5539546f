// Makes the process's ordinary memory as quick to copy as pinned memory. Kernels get no access.
#pragma once

#include <cstddef>
#include <optional>

#include "streampool/device.hpp"
#include "streampool/export.h"

namespace streampool {

/// For every device of the family. Imports are counted, so ranges may repeat, nest and overlap. One
/// that reaches beyond a range that it overlaps first blocks until the devices' work is done.
/// Pinned and shared memory is accepted, and left as it is.
STREAMPOOL_API void import_host_memory(const Device& device, const void* memory, std::size_t size);

/// Undoes the latest import that starts at `memory`. Blocks until the work that the family's
/// devices hold now is done. Release a range before you free it.
STREAMPOOL_API void release_host_import(const Device& device, const void* memory);

/// Owns one import.
class STREAMPOOL_API HostImport {
 public:
  HostImport() = default;
  HostImport(const Device& device, const void* memory, std::size_t size);

  HostImport(HostImport&& other) noexcept;
  HostImport& operator=(HostImport&& other) noexcept;
  /// Blocks, like `reset`.
  ~HostImport();

  /// As `release_host_import`. A failure is logged.
  void reset() noexcept;

 private:
  std::optional<Device> device_;
  const void* memory_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace streampool
