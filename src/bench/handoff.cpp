#include "src/bench/handoff.hpp"

#include <thread>

namespace streampool::bench {

void Handoff::advance(Counter& own, const Counter& other, std::size_t lead, const Visit& visit) {
  for (std::size_t batch = 0; batch < batch_count_; own = ++batch) {
    while (batch >= other + lead) {
      if (failed_) {
        return;
      }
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

}  // namespace streampool::bench
