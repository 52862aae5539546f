// What the test driver or Debian's loader cannot pose as. The program is linked with --wrap=dlsym,
// so these come between the backend and the loader.
#pragma once

#include <level_zero/ze_api.h>

#include <atomic>

namespace streampool::test {

struct Quirks {
  /// For a loader that lacks zeCommandListIsImmediate.
  std::atomic<ze_command_list_handle_t> regular_list = nullptr;
  /// The driver's own handle.
  std::atomic<void*> capturing_list = nullptr;
  /// Counts the calls of zeCommandListHostSynchronize, which then do nothing.
  std::atomic<int> list_synchronizations = 0;

  // The source of Intel's driver has had each of these.
  /// A size's page size is the largest power of two that fits in it.
  bool has_growing_pages = false;
  bool ignores_map_offset = false;
  /// A second mapping succeeds, and the first then has the second's base address.
  bool forgets_first_mapping = false;
};

inline Quirks quirks;

}  // namespace streampool::test
