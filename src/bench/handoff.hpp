#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <functional>
#include <thread>

namespace streampool::bench {

/// Passes a fixed number of batches of blocks from one thread to another. It spins, because a
/// sleep would cost more than the batch. If either side throws, the other stops.
class Handoff {
 public:
  static constexpr std::size_t kBatchBlocks = 256;
  using Batch = std::array<void*, kBatchBlocks>;
  using Visit = std::function<void(Batch&)>;

  explicit Handoff(std::size_t batch_count) : batch_count_(batch_count) {}

  void produce(const Visit& fill) { advance(produced_, consumed_, ring_.size(), fill); }
  void consume(const Visit& drain) { advance(consumed_, produced_, 0, drain); }

 private:
  using Counter = std::atomic<std::size_t>;

  // Visits every batch, staying at most `lead` batches ahead of `other`.
  void advance(Counter& own, const Counter& other, std::size_t lead, const Visit& visit) {
    for (std::size_t batch = 0; batch < batch_count_; own = ++batch) {
      while (batch >= other + lead) {
        if (failed_) return;
        std::this_thread::yield();
      }
      try {
        visit(ring_[batch % ring_.size()]);
      } catch (...) {
        failed_ = true;
        throw;
      }
    }
  }

  std::size_t batch_count_;
  std::array<Batch, 4> ring_{};
  Counter produced_ = 0;
  Counter consumed_ = 0;
  std::atomic<bool> failed_ = false;
};

}  // namespace streampool::bench
