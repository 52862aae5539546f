// The checks and messages that the C++ and the C entry points share.
#pragma once

#include <bit>
#include <cstddef>
#include <string_view>

#include "pool/pool.hpp"

namespace streampool::detail {

[[noreturn]] void reject_request(std::size_t size, std::size_t alignment);
[[noreturn]] void report_out_of_memory(engine::Pool& pool, std::size_t size);

/// Throws for null, and for a size that no memory can have. `what` names it in the Error.
engine::Extent checked_extent(std::string_view what, const void* memory, std::size_t size);

/// False for size 0. Throws for a request that no pool could meet.
inline bool needs_memory(std::size_t size, std::size_t alignment) {
  if (size > engine::kMaxRequest || alignment - 1 >= engine::kMaxAlignment ||
      (alignment & (alignment - 1)) != 0) [[unlikely]] {
    reject_request(size, alignment);
  }
  return size != 0;
}

/// `address` is what `pool` gave for `size` bytes.
inline void* block_or_throw(engine::Address address, engine::Pool& pool, std::size_t size) {
  if (address == 0) [[unlikely]] {
    report_out_of_memory(pool, size);
  }
  return std::bit_cast<void*>(address);
}

}  // namespace streampool::detail
