#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>
#include <vector>

#include "backends/host/os.hpp"
#include "backends/host/types.hpp"

namespace streampool::host {

/// Copies and fills are tasks. All memory is in one place, so prefetch and advice have no effect.
class Commands final : public engine::CommandProvider {
 public:
  explicit Commands(engine::QueueProvider& queues) : queues_(queues) {}

  void copy(QueueHandle queue, Address to, Address from, std::size_t size) override {
    queues_.submit(queue, [=] { std::memcpy(to_pointer(to), to_pointer(from), size); });
  }

  std::size_t largest_fill_pattern() override { return 128; }
  void fill(QueueHandle queue, Extent memory, std::span<const std::byte> pattern) override {
    queues_.submit(queue, [memory, kept = std::vector(pattern.begin(), pattern.end())] {
      repeat(kept, memory);
    });
  }

  void prefetch(QueueHandle /*queue*/, Extent /*memory*/, engine::Place /*to*/) override {}
  void advise(QueueHandle /*queue*/, Extent /*memory*/, engine::Advice /*advice*/,
              bool /*holds*/) override {}

 private:
  /// Small enough that the source of a fill's copies stays in the cache.
  static constexpr std::size_t kLargestFillStep = 16 * engine::kKiB;

  static void repeat(std::span<const std::byte> pattern, Extent memory) {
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

  engine::QueueProvider& queues_;
};

}  // namespace streampool::host
