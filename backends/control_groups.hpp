#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace streampool {

/// The folders of the control groups whose limits bind the process: its own, and all above it.
/// `controller` names a hierarchy of version 1, such as "memory", or is empty for version 2.
/// /proc and /sys are looked for under `root`.
std::vector<std::string> control_group_folders(const std::string& root,
                                               std::string_view controller);

}  // namespace streampool
