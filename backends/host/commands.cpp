#include "backends/host/commands.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

#include "backends/host/os.hpp"

namespace streampool::host {
namespace {

/// Small enough that the source of a fill's copies stays in the cache.
constexpr std::size_t kLargestFillStep = 16 * engine::kKiB;

void repeat(std::span<const std::byte> pattern, Extent memory) {
  auto* const start = static_cast<std::byte*>(to_pointer(memory.address));
  if (pattern.size() == 1) {
    std::memset(start, std::to_integer<int>(pattern.front()), memory.size);
    return;
  }
  std::memcpy(start, pattern.data(), pattern.size());
  for (std::size_t filled = pattern.size(); filled < memory.size;) {
    const std::size_t step = std::min({filled, kLargestFillStep, memory.size - filled});
    std::memcpy(start + filled, start, step);
    filled += step;
  }
}

}  // namespace

void Commands::copy(QueueHandle queue, Address to, Address from, std::size_t size) {
  queues_.submit(queue, [=] { std::memcpy(to_pointer(to), to_pointer(from), size); });
}

void Commands::fill(QueueHandle queue, Extent memory, std::span<const std::byte> pattern) {
  queues_.submit(queue, [memory, kept = std::vector(pattern.begin(), pattern.end())] {
    repeat(kept, memory);
  });
}

}  // namespace streampool::host
