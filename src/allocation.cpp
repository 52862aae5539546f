#include "src/allocation.hpp"

#include <fmt/core.h>

#include <string>

#include "src/errors.hpp"

namespace streampool::detail {
namespace {

std::string in_mib(std::size_t bytes) {
  return fmt::format("{:.1f} MiB", static_cast<double>(bytes) / engine::kMiB);
}

}  // namespace

void reject_request(std::size_t size, std::size_t alignment) {
  if (size > engine::kMaxRequest) {
    throw OutOfMemory(fmt::format(
        "size overflow: {} bytes is more than the 64 TiB that one block may have", size));
  }
  throw Error(ErrorCode::invalid_argument,
              fmt::format("alignment {} is not a power of two up to 2 MiB", alignment));
}

engine::Extent checked_extent(std::string_view what, const void* memory, std::size_t size) {
  if (memory == nullptr) reject_argument(fmt::format("{} is null", what));
  const engine::Extent extent{reinterpret_cast<engine::Address>(memory), size};
  if (size > engine::kMaxRequest || extent.end() < extent.address) {
    reject_argument(fmt::format("size overflow: {} cannot have {} bytes", what, size));
  }
  return extent;
}

void report_out_of_memory(engine::Pool& pool, std::size_t size) {
  const engine::Stats stats = pool.stats();
  const engine::Quota& quota = pool.supply().quota();
  std::string message = fmt::format(
      "out of memory: asked for {} bytes ({}); the pool has {} allocated, {} reserved and {}", size,
      in_mib(size), in_mib(stats.allocated_bytes), in_mib(stats.reserved_bytes),
      quota.limit() == engine::kUnlimited ? "no limit" : "a limit of " + in_mib(quota.limit()));
  if (const engine::Budget* const budget = quota.budget()) {
    message += fmt::format("; its budget has {} reserved of {}", in_mib(budget->reserved()),
                           in_mib(budget->limit()));
  }
  const engine::MemoryInfo device = quota.ask_device();
  throw OutOfMemory(fmt::format("{}; the device has {} free of {}", message,
                                in_mib(device.free_bytes), in_mib(device.total_bytes)));
}

}  // namespace streampool::detail
