// What Level Zero gained after 1.4, which is the version of Debian 12's headers.
#pragma once

#include <level_zero/ze_ddi.h>

#include <cstddef>
#include <cstdint>

namespace streampool::test::ze {

// Since 1.7.
inline constexpr ze_command_queue_flags_t kInOrderQueue = 1U << 1;
inline constexpr ze_command_list_flags_t kInOrderList = 1U << 3;

/// These follow the last entry of 1.4's table for command lists.
struct NewerListEntries {
  // Since 1.6.
  ze_result_t (*host_synchronize)(ze_command_list_handle_t, std::uint64_t);
  // Since 1.9.
  ze_result_t (*get_device)(ze_command_list_handle_t, ze_device_handle_t*);
  ze_result_t (*get_context)(ze_command_list_handle_t, ze_context_handle_t*);
  ze_result_t (*get_ordinal)(ze_command_list_handle_t, std::uint32_t*);
  ze_result_t (*get_index)(ze_command_list_handle_t, std::uint32_t*);
  ze_result_t (*is_immediate)(ze_command_list_handle_t, ze_bool_t*);
};

inline constexpr std::size_t kNewerListEntriesOffset =
    offsetof(ze_command_list_dditable_t, pfnAppendImageCopyFromMemoryExt) + sizeof(void*);

}  // namespace streampool::test::ze
