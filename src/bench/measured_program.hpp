#pragma once

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstddef>
#include <unordered_map>

#include "src/bench/one_off.hpp"
#include "src/trace/allocator.hpp"
#include "streampool/device.hpp"

namespace streampool::bench {

/// Runs one-off work on an allocator's first queue. It times only the allocator's own calls, and
/// reads from the device how much memory those take.
template <trace::Allocator Allocator>
class MeasuredProgram final : public Program {
 public:
  /// `free_before` is the device's free memory from before the allocator was made.
  MeasuredProgram(Allocator& allocator, const Queue& queue, std::size_t free_before)
      : Program(/*seed=*/1), allocator_(allocator), queue_(queue), free_before_(free_before) {
    look_at_device();
  }

  void finish() override { queue_.synchronize(); }
  void free_leftovers() {
    for (const auto& [address, size] : live_) deallocate({address, size});
    live_.clear();
    finish();
  }

  [[nodiscard]] double seconds() const { return std::chrono::duration<double>(spent_).count(); }
  [[nodiscard]] double footprint() const {
    return static_cast<double>(most_taken_) / static_cast<double>(peak_bytes());
  }

 private:
  using Clock = std::chrono::steady_clock;
  /// No call that takes memory from a GPU's driver is quicker.
  static constexpr std::chrono::microseconds kShortestGrowth{5};

  engine::Address take(std::size_t size) override {
    const Clock::time_point start = Clock::now();
    const auto address = std::bit_cast<engine::Address>(allocator_.allocate(size, 0));
    const Clock::duration taken = Clock::now() - start;
    spent_ += taken;
    live_.emplace(address, size);
    // Each time, since an allocator may give memory back before the end.
    if (taken >= kShortestGrowth || is_simulated_) look_at_device();
    return address;
  }

  void give(Held block) override {
    const Clock::time_point start = Clock::now();
    deallocate(block);
    spent_ += Clock::now() - start;
    live_.erase(block.address);
  }

  void deallocate(Held block) {
    allocator_.deallocate(std::bit_cast<void*>(block.address), block.size, 0,
                          /*crosses_queues=*/false);
  }

  void look_at_device() {
    const std::size_t free_now = queue_.device().memory_info().free_bytes;
    most_taken_ = std::max(most_taken_, engine::less_or_zero(free_before_, free_now));
  }

  Allocator& allocator_;
  const Queue& queue_;
  const bool is_simulated_ = queue_.device().backend() == Backend::sim;
  const std::size_t free_before_;
  std::size_t most_taken_ = 0;
  Clock::duration spent_{};
  std::unordered_map<engine::Address, std::size_t> live_;
};

}  // namespace streampool::bench
