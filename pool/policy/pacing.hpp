// The decisions that need a memory of earlier calls. They read no clock and take no lock: where
// threads race, a lost update only moves a poll.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "pool/policy/tuning.hpp"

namespace streampool::engine::policy {

/// How long the host polls for pending memory before a pool grows instead.
class GrowthPause {
 public:
  void note_growth(std::size_t bytes, std::chrono::nanoseconds time) {
    // The least so far, since a call that the driver held up says nothing of the next.
    const std::chrono::nanoseconds measured = time / pages_in(bytes);
    per_page_ = has_grown_.exchange(true) ? std::min(per_page_.load(), measured) : measured;
  }
  void note_poll(std::chrono::nanoseconds time, bool has_memory_returned) {
    credit_ = has_memory_returned ? kPauseCredit : credit_.load() - time;
  }

  /// As long as growing takes. While memory keeps returning, the host is merely ahead of busy
  /// queues and loses nothing by waiting longer. A stalled queue soon uses that credit up.
  [[nodiscard]] std::chrono::nanoseconds limit(std::size_t bytes) const {
    return per_page_.load() * pages_in(bytes) * (credit_.load().count() > 0 ? kPauseExtension : 1);
  }

 private:
  static std::chrono::nanoseconds::rep pages_in(std::size_t bytes) {
    return static_cast<std::chrono::nanoseconds::rep>(std::max(bytes, kMinPage) / kMinPage);
  }

  std::atomic<std::chrono::nanoseconds> per_page_{};
  std::atomic<std::chrono::nanoseconds> credit_{};
  std::atomic<bool> has_grown_{false};
};

/// What stitching has cost and not yet paid back.
class StitchDebt {
 public:
  /// What one further use of a window of so many pages pays back.
  static std::size_t repayment(std::size_t page_count) {
    return page_count * kCutsPerPage / kUsesToRepay;
  }

  void add(std::size_t page_count) { debt_ += page_count * kCutsPerPage; }
  /// Both only ever rise.
  void earn(std::size_t cut_count, std::size_t repaid) {
    const std::size_t earned = cut_count + repaid;
    debt_ = less_or_zero(debt_, earned - std::exchange(earned_, earned));
  }
  [[nodiscard]] std::size_t pages() const { return debt_ / kCutsPerPage; }

 private:
  std::size_t debt_ = 0;
  std::size_t earned_ = 0;
};

/// Whether a program keeps replacing blocks with slightly larger ones.
class GrowthTrend {
 public:
  void note_window(bool is_extension) {
    score_ =
        is_extension ? std::min(score_ + kExtensionScore, kMaxTrendScore) : std::max(score_ - 1, 0);
  }
  /// The heap grows by `step`, or by what the request lacks if that is more.
  void note_growth(std::size_t request, std::size_t lacking, std::size_t step) {
    creep_bytes_ = lacking < request / kCreepShare ? creep_bytes_ + std::max(lacking, step)
                                                   : less_or_zero(creep_bytes_, lacking);
  }

  [[nodiscard]] bool are_blocks_growing() const { return score_ >= 2 * kExtensionScore; }
  /// What has lately been added for blocks that lacked only a little.
  [[nodiscard]] std::size_t creep_bytes() const { return creep_bytes_; }

 private:
  int score_ = 0;
  std::size_t creep_bytes_ = 0;
};

/// How often other queues are polled before a large block is cut, and whether they keep up.
class PollBudget {
 public:
  /// For each large cut. True if it may look at the other queues.
  bool note_cut(std::size_t queue_count) {
    const std::int64_t credit = std::min(credit_.load(kRelaxed) + 1, kMaxPollCredit);
    const std::int64_t cost = static_cast<std::int64_t>(queue_count) / kCachesScannedPerCredit;
    credit_.store(credit > 0 ? credit - cost : credit, kRelaxed);
    return credit > 0;
  }

  void note_polls(std::size_t count, bool have_all_finished, std::size_t queue_count) {
    // The debt has room for a poll of every queue, or polls for each cut would follow their number.
    const std::int64_t max_debt = std::max(kMaxPollCredit, cost_of(queue_count));
    credit_.store(std::max(credit_.load(kRelaxed) - cost_of(count), -max_debt), kRelaxed);
    if (count == 0) return;
    const int left = have_all_finished ? polls_to_keep_up_.load(kRelaxed) - 1 : kPollsToKeepUp;
    polls_to_keep_up_.store(std::max(left, 0), kRelaxed);
  }

  [[nodiscard]] bool do_queues_keep_up() const { return polls_to_keep_up_.load(kRelaxed) == 0; }

 private:
  static constexpr auto kRelaxed = std::memory_order_relaxed;
  static std::int64_t cost_of(std::size_t polls) {
    return kCreditPerPoll * static_cast<std::int64_t>(polls);
  }

  std::atomic<std::int64_t> credit_{kMaxPollCredit};
  std::atomic<int> polls_to_keep_up_{0};
};

}  // namespace streampool::engine::policy
