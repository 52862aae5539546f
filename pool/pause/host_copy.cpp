#include "pool/pause/host_copy.hpp"

#include <algorithm>
#include <optional>

namespace streampool::engine {

std::size_t HostCopy::grow_to(std::size_t bytes) {
  const std::size_t size = round_up(less_or_zero(bytes, bytes_), kMinPage);
  if (size == 0) return 0;
  // Some providers overcommit, and the process would be killed in the middle of the copy.
  const std::size_t missing = less_or_zero(size, memory_->info().free_bytes);
  if (missing != 0) return missing;
  segments_.reserve(segments_.size() + 1);
  const std::optional<Address> address = memory_->allocate(size);
  if (!address) return size;
  segments_.push_back({*address, size});
  bytes_ += size;
  return 0;
}

std::size_t HostCopy::release() {
  const std::size_t before = bytes_;
  for (; !segments_.empty(); segments_.pop_back()) {
    memory_->deallocate(segments_.back());
    bytes_ -= segments_.back().size;
  }
  return before;
}

void HostCopy::for_each_part(std::size_t offset, std::size_t size,
                             const std::function<void(Extent)>& visit) const {
  for (const Extent segment : segments_) {
    const std::size_t part = std::min(size, less_or_zero(segment.size, offset));
    if (part != 0) visit({segment.address + offset, part});
    size -= part;
    offset = less_or_zero(offset, segment.size);
  }
}

}  // namespace streampool::engine
