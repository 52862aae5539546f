#pragma once

#include <string_view>

#include "streampool/export.h"

namespace streampool {

enum class MemoryKind {
  device,
  host,              ///< Pinned: quick to copy, and within reach of kernels.
  write_combined,    ///< Pinned, quick for the host to write and very slow for it to read.
  shared,            ///< Managed: the driver moves it between the host and the device.
  read_only_shared,  ///< Shared, and never written by a kernel.
};

/// The enumerator's own name, such as "host".
STREAMPOOL_API std::string_view to_string(MemoryKind kind);

}  // namespace streampool
