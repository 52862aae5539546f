#include "backends/host/os.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string>
#include <system_error>

namespace streampool::host {
namespace {

std::optional<Address> map_unaligned(std::size_t size, int protection, Address hint) {
  void* memory = mmap(to_pointer(hint), size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return memory != MAP_FAILED ? std::optional(reinterpret_cast<Address>(memory)) : std::nullopt;
}

}  // namespace

std::size_t system_page_size() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

std::optional<Address> map_anonymous(std::size_t size, std::size_t alignment, int protection,
                                     Address hint) {
  if (size > engine::kMaxRequest || alignment > engine::kMaxRequest) {
    return std::nullopt;
  }
  const std::size_t step = std::max(alignment, system_page_size());
  const std::optional<Address> exact = map_unaligned(size, protection, hint);
  if (!exact || *exact % step == 0) {
    return exact;
  }
  unmap_addresses({*exact, size});

  const std::optional<Address> padded = map_unaligned(size + step, protection, 0);
  if (!padded) {
    return std::nullopt;
  }
  const Address start = engine::round_up(*padded, step);
  const std::size_t head = start - *padded;
  if (head != 0) {
    unmap_addresses({*padded, head});
  }
  unmap_addresses({start + size, step - head});
  return start;
}

void unmap_addresses(Extent extent) {
  if (munmap(to_pointer(extent.address), extent.size) != 0) {
    fail_with_errno("munmap");
  }
}

bool is_within_file_size_limit(std::size_t size) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur;
}

void fail_with_errno(const char* call) {
  const std::string reason = std::generic_category().message(errno);
  throw_driver_failure("{} failed: {}", call, reason);
}

}  // namespace streampool::host
