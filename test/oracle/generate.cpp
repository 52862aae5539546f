// Each program has a mix of steps of its own, which leaves some out. That reaches states which an
// even mix never does, such as a queue that is very far behind.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <initializer_list>
#include <numeric>
#include <random>
#include <utility>

#include "pool/base/units.hpp"
#include "streampool/memory_kind.hpp"
#include "test/oracle/program.hpp"

namespace streampool::oracle {
namespace {

using engine::kGiB;
using engine::kMiB;

struct Share {
  Verb verb;
  std::size_t weight;
};

/// Beside 1,000 allocations and frees.
constexpr auto kUsualShares = std::to_array<Share>({
    {Verb::kUse, 50},       {Verb::kTag, 5},          {Verb::kRecord, 25},   {Verb::kWait, 25},
    {Verb::kQuery, 10},     {Verb::kRun, 80},         {Verb::kStall, 3},     {Verb::kResume, 3},
    {Verb::kRewrap, 8},     {Verb::kSynchronize, 4},  {Verb::kOpenQueue, 6}, {Verb::kTrim, 5},
    {Verb::kOpenPool, 1},   {Verb::kEnablePeers, 1},  {Verb::kLimit, 1},     {Verb::kBudget, 1},
    {Verb::kAudit, 3},      {Verb::kBeginCapture, 3}, {Verb::kJoin, 30},     {Verb::kFail, 10},
    {Verb::kEndCapture, 8}, {Verb::kDropGraph, 5},
});

class Generator {
 public:
  explicit Generator(const Recipe& recipe)
      : random_(recipe.seed), is_threaded_(one_in(recipe.odds_of_threads)), has_faults_(one_in(4)) {
    for (std::size_t count = one_of({2, 6, 30, 500}); count > 0; --count) sizes_.push_back(size());
    typical_bytes_ = std::reduce(sizes_.begin(), sizes_.end()) / sizes_.size() * typical_live_;
    for (const auto& [verb, weight] : kUsualShares) {
      const bool is_needed = verb == Verb::kEndCapture || verb == Verb::kAudit;
      const bool is_left_out = verb == Verb::kFail ? !has_faults_ : !is_needed && one_in(3);
      if (!is_left_out) shares_.push_back({verb, weight * one_of({1, 1, 1, 4})});
    }
    // A paused pool refuses most steps, so pauses are short, and most programs have none.
    if (recipe.seed % 3 == 0) {
      shares_.insert(shares_.end(), {{Verb::kPausePool, 4}, {Verb::kResumePool, 40}});
    }
    has_overflow_ = recipe.seed % 4 == 1;
    if (has_overflow_) shares_.push_back({Verb::kBringHome, 3});
    open_all();
    while (program_.size() < recipe.length) program_.push_back(step());
    if (has_faults_ && one_in(8)) {
      program_.insert(program_.end() - static_cast<std::ptrdiff_t>(recipe.length / 8),
                      {.verb = Verb::kLoseDevice});
    }
  }

  Program take() { return std::move(program_); }

 private:
  struct Live {
    std::size_t block;
    std::size_t pool;
    std::size_t queue;
  };

  std::size_t below(std::size_t bound) { return random_() % bound; }
  bool one_in(std::size_t odds) { return below(odds) == 0; }
  template <typename Value>
  Value pick(std::initializer_list<Value> values) {
    return *(values.begin() + below(values.size()));
  }
  std::size_t one_of(std::initializer_list<std::size_t> values) { return pick(values); }

  std::size_t size() {
    const std::size_t shift = one_in(3) ? largest_shift_ - below(4) : 6 + below(largest_shift_ - 6);
    const std::size_t floor = std::size_t{1} << shift;
    return one_in(3) ? floor : floor + below(floor);
  }
  /// About what the program needs, or somewhat more or less.
  std::size_t tight_bytes() {
    return engine::round_up((typical_bytes_ * (6 + below(20)) / 10) + (4 * kMiB), 2 * kMiB);
  }

  void open_all() {
    for (std::size_t device = 0; device < device_count_; ++device) {
      program_.push_back(
          {.verb = Verb::kOpenDevice,
           .way = one_in(3) ? pick({Way::kNoMapping, Way::kMapsOnce, Way::kFewAddresses,
                                    Way::kBlockingFrees, Way::kNoDeviceEvents})
                            : pick({Way::kUsual, Way::kUsual, Way::kUsual, Way::kMapsOnce}),
           .device = device,
           .size = one_in(3) ? tight_bytes() : 80 * kGiB});
    }
    program_.push_back({.verb = Verb::kBudget, .size = tight_bytes()});
    for (std::size_t pool = 0; pool < pool_count_; ++pool) program_.push_back(open_pool(pool));
    for (std::size_t queue = 0; queue < queue_count_; ++queue)
      program_.push_back(open_queue(queue));
    if (is_threaded_) program_.push_back({.verb = Verb::kSpread, .size = 2 + below(3)});
  }

  Way perhaps_framework(Way way) { return below(4) < frameworks_in_four_ ? Way::kFramework : way; }

  Step open_queue(std::size_t queue) {
    return {.verb = Verb::kOpenQueue,
            .way = perhaps_framework(
                pick({Way::kUsual, Way::kUsual, Way::kUsual, Way::kWrapped, Way::kWrapped,
                      Way::kRaw, Way::kRaw, one_in(2) ? Way::kPerThread : Way::kUsual})),
            .device = queue % device_count_,
            .queue = queue};
  }

  Step open_pool(std::size_t pool) {
    const MemoryKind kind = one_in(4) ? pick({MemoryKind::host, MemoryKind::write_combined,
                                              MemoryKind::shared, MemoryKind::read_only_shared})
                                      : MemoryKind::device;
    is_for_any_device_.at(pool) = kind == MemoryKind::host || kind == MemoryKind::write_combined;
    Step step{.verb = Verb::kOpenPool,
              .way = one_in(16) ? Way::kExternal : pick({Way::kUsual, Way::kUsual, Way::kInBudget}),
              .device = pool % device_count_,
              .pool = pool,
              .other = static_cast<std::size_t>(kind)};
    if (step.way == Way::kExternal) step.size = tight_bytes();
    const auto maybe = [&](std::size_t odds, std::string_view knob, const auto& value) {
      if (one_in(odds)) step.knobs += fmt::format("{}={},", knob, value);
    };
    maybe(3, "limit", tight_bytes());
    maybe(3, "max_pending", pick<std::string_view>({"0", "0", "4M", "64M", "none"}));
    maybe(1, "max_wait", one_in(8) ? "0" : "1ms");
    maybe(10, "max_poolable_size", one_of({0, 4096, kMiB, 16 * kMiB}));
    maybe(8, "capacity", below(4));
    maybe(10, "slab_size", one_of({6 * kMiB, 16 * kMiB}));
    maybe(12, "min_bucket_size", one_of({4096, 64 * engine::kKiB}));
    maybe(12, "max_idle", typical_bytes_ / 2);
    maybe(10, "release_threshold", below(typical_bytes_));
    maybe(12, "initial_size", 4 * kMiB);
    maybe(10, "zero_init", "true");
    maybe(12, "mapping", "off");
    if (has_overflow_ && program_.at(step.device).way != Way::kNoMapping &&
        step.knobs.find("mapping=off") == std::string::npos) {
      if (step.knobs.find("limit") == std::string::npos)
        maybe(2, "limit", std::max(tight_bytes() / 2, 4 * kMiB));
      maybe(1, "overflow", one_in(2) ? tight_bytes() : 4 * typical_bytes_);
    }
    if (is_threaded_ && !has_faults_) maybe(6, "release_after", "4ms");
    return step;
  }

  std::size_t queue_for(std::size_t pool) {
    const std::size_t queue = one_in(2) ? busiest_queue_ : below(queue_count_);
    if (is_for_any_device_.at(pool)) return queue;
    return queue - (queue % device_count_) + (pool % device_count_);
  }

  Step allocate() {
    const std::size_t pool = below(pool_count_);
    const Live block{vacant_.back(), pool, queue_for(pool)};
    vacant_.pop_back();
    live_.push_back(block);
    return {.verb = Verb::kAllocate,
            .way = one_in(16) ? Way::kSync : Way::kUsual,
            .pool = pool,
            .queue = block.queue,
            .block = block.block,
            .other = one_in(8) ? std::size_t{1} << below(22) : 0,
            .size = sizes_[below(sizes_.size())],
            .touches = one_in(6) ? 0U : 1U};
  }

  Step free() {
    std::swap(live_.back(), live_[one_in(2) ? live_.size() - 1 : below(live_.size())]);
    const Live block = live_.back();
    live_.pop_back();
    vacant_.push_back(block.block);
    return {.verb = Verb::kFree,
            .way = one_in(16) ? Way::kSync : pick({Way::kUsual, Way::kHiddenWait, Way::kDeclared}),
            .queue = one_in(odds_of_handover_) ? queue_for(block.pool) : block.queue,
            .block = block.block,
            .touches = below(2)};
  }

  Step step() {
    if (one_in(200)) busiest_queue_ = below(queue_count_);
    // Now and then most blocks go at once, as at the end of a training step.
    if (one_in(odds_of_ebb_)) ebb_ = live_.size() * (5 + below(6)) / 10;
    std::size_t total = 1000;
    for (const Share& share : shares_) total += share.weight;
    std::size_t dice = below(total);
    for (const auto& [verb, weight] : shares_) {
      if (dice < weight) return other_step(verb);
      dice -= weight;
    }
    if (ebb_ > 0 && !live_.empty()) {
      --ebb_;
      return free();
    }
    return below(2 * typical_live_) >= live_.size() ? allocate() : free();
  }

  Step other_step(Verb verb) {
    const std::size_t queue = one_in(3) ? busiest_queue_ : below(queue_count_);
    const std::size_t pool = below(pool_count_);
    const std::size_t block = live_.empty() ? 0 : live_[below(live_.size())].block;
    switch (verb) {
      case Verb::kOpenQueue:
        return open_queue(queue);
      case Verb::kOpenPool:
        return open_pool(pool);
      case Verb::kRewrap:
        return {.verb = verb,
                .way = perhaps_framework(one_in(3) ? Way::kRaw : Way::kWrapped),
                .queue = queue};
      case Verb::kUse:
        if (below(5) >= frameworks_in_four_) return {.verb = verb, .queue = queue, .block = block};
        // Of the newest block, which is often the next to go.
        return {.verb = verb,
                .way = Way::kUndeclared,
                .queue = queue,
                .block = live_.empty() || one_in(3) ? block : live_.back().block};
      case Verb::kTag:
        return {.verb = verb, .block = block};
      case Verb::kRecord:
      case Verb::kWait:
        return {.verb = verb, .queue = queue, .other = below(kEventCount)};
      case Verb::kQuery:
      case Verb::kDropGraph:
        return {.verb = verb, .other = below(kEventCount)};
      case Verb::kRun:
        return {.verb = verb, .other = below(kQueueCount), .size = 1 + below(longest_run_)};
      case Verb::kSynchronize:
        return {.verb = verb, .way = one_in(4) ? Way::kWholeDevice : Way::kUsual, .queue = queue};
      case Verb::kStall:
      case Verb::kBeginCapture:
        return {.verb = verb, .queue = queue};
      case Verb::kJoin:
        return {.verb = verb, .queue = below(queue_count_), .other = queue};
      case Verb::kEndCapture:
        return {.verb = verb, .way = one_in(5) ? Way::kAbandoned : Way::kUsual};
      case Verb::kTrim:
        return {.verb = verb, .pool = pool, .size = one_in(2) ? 0 : below(2 * typical_bytes_)};
      case Verb::kLimit:
        return {.verb = verb, .pool = pool, .size = tight_bytes()};
      case Verb::kBudget:
        return {.verb = verb, .size = tight_bytes()};
      case Verb::kPausePool:
        return {.verb = verb, .pool = pool, .other = one_in(3) ? 1U : 0U};
      case Verb::kResumePool:
      case Verb::kBringHome:
      case Verb::kAudit:
        return {.verb = verb, .pool = pool};
      case Verb::kFail:
        return {.verb = verb,
                .way = pick({Way::kUsual, Way::kDriverMemory, Way::kHostMemory}),
                .other = below(2),
                .size = below(one_of({4, 40}))};
      default:
        return {.verb = verb};
    }
  }

  static std::vector<std::size_t> all_blocks() {
    std::vector<std::size_t> blocks(kBlockCount - 1);
    std::iota(blocks.rbegin(), blocks.rend(), 1);
    return blocks;
  }

  std::mt19937_64 random_;
  const bool is_threaded_;
  const bool has_faults_;
  const std::size_t device_count_ = one_in(3) ? kDeviceCount : 1;
  const std::size_t pool_count_ = one_of({1, 1, 2, kPoolCount});
  const std::size_t queue_count_ = one_of({2, 2, 2, 4, 4, 6, 16, 16, kQueueCount});
  const std::size_t typical_live_ = one_of({4, 15, 60, (kBlockCount / 2) - 10});
  const std::size_t largest_shift_ = one_of({10, 14, 18, 21, 22, 23, 23, 24, 25});
  const std::size_t longest_run_ = one_of({2, 10, 40});
  const std::size_t odds_of_handover_ = one_of({1, 4, 30});
  const std::size_t odds_of_ebb_ = one_of({200, 2000});
  const std::size_t frameworks_in_four_ = one_of({0, 0, 0, 1, 2, 4});
  std::vector<std::size_t> sizes_;
  std::size_t typical_bytes_ = 0;
  std::vector<Share> shares_;

  std::array<bool, kPoolCount> is_for_any_device_{};
  std::size_t busiest_queue_ = 0;
  std::size_t ebb_ = 0;
  std::vector<std::size_t> vacant_ = all_blocks();
  std::vector<Live> live_;
  bool has_overflow_ = false;
  Program program_;
};

}  // namespace

Program generate(const Recipe& recipe) { return Generator(recipe).take(); }

}  // namespace streampool::oracle
