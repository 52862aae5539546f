#include "src/api/allocation.hpp"

#include "src/base/errors.hpp"

namespace streampool::detail {

void reject_request(std::size_t size, std::size_t alignment) {
  if (size > engine::kMaxRequest) {
    throw_out_of_memory("size overflow: {} bytes is more than the 64 TiB that one block may have",
                        size);
  }
  reject_argument("alignment {} is not a power of two up to 2 MiB", alignment);
}

engine::Extent checked_extent(std::string_view what, const void* memory, std::size_t size) {
  // No memory lies higher, so no rounding of an extent can wrap.
  constexpr engine::Address kLastAddress = engine::Address{1} << 62;
  if (memory == nullptr) reject_argument("{} is null", what);
  const engine::Extent extent{reinterpret_cast<engine::Address>(memory), size};
  if (size > engine::kMaxRequest || extent.address > kLastAddress - size) {
    reject_argument("size overflow: {} cannot have {} bytes", what, size);
  }
  return extent;
}

}  // namespace streampool::detail
