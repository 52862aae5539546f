// The bytes of the `visit` kernel: byte `i` of a pattern is the top byte of ((pattern << 32) + i)
// times an odd constant. `position` is that sum for the first of the bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace streampool::stand_in {

void write_pattern(std::span<std::byte> bytes, std::uint64_t position);
std::uint64_t count_wrong_bytes(std::span<const std::byte> bytes, std::uint64_t position);

}  // namespace streampool::stand_in
