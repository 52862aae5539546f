// Writing to what a user's path leads to, which may be a link, a pipe or an open descriptor.
#pragma once

#include <filesystem>
#include <string_view>

#include "pool/base/unique_fd.hpp"

namespace streampool::detail {

/// Unlike std::filesystem::canonical, also through a link to a file that is yet to be made.
std::filesystem::path follow_links(std::filesystem::path path);

/// Whether it leads to some process's open descriptor, as /dev/stdout and /proc/1/fd/2 do.
bool names_descriptor(const std::filesystem::path& path);

[[noreturn]] void throw_errno(int error);
/// The result of a system call, unless it is negative.
int checked(int result);

// These two throw std::system_error.

/// For a path that names a descriptor. Writes come after all that its file holds.
engine::UniqueFd continue_descriptor(const std::filesystem::path& path);
/// Waits for room, also where the descriptor does not block.
void write_all(const engine::UniqueFd& file, std::string_view bytes);

}  // namespace streampool::detail
