#include "test/busy/churn.hpp"

#include <cuda.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <cmath>
#include <deque>
#include <future>
#include <mutex>
#include <optional>
#include <random>
#include <utility>
#include <vector>

#include "pool/base/units.hpp"
#include "test/busy/native_queues.hpp"
#include "test/busy/reuse_counter.hpp"
#include "test/support/gate.hpp"

namespace streampool::test {
namespace {

using Clock = std::chrono::steady_clock;
using Event = NativeQueues::Event;

constexpr std::size_t kLargeBlock = engine::kMiB;
constexpr std::size_t kSmallBlocksKept = 12;
constexpr int kRoundsBetweenTrims = 25;

/// A queue, with a number that no other has.
struct Lane {
  Stream stream;
  int id = 0;
};

struct Block {
  Contents contents;
  std::size_t lane = 0;
};

/// A block on its way to another thread.
struct Parcel {
  Contents contents;
  Event filled;
};

/// What the threads share.
struct Stage {
  const Workload& workload;
  Allocator& allocator;
  Kernels& kernels;
  const NativeQueues queues{allocator.pool().device()};
  const bool is_cuda = allocator.pool().device().backend() == Backend::cuda;
  /// The one queue that all threads use: on CUDA, the legacy default stream.
  const Lane common_lane{is_cuda ? allocator.wrap_stream(nullptr) : allocator.create_stream(), 0};

  ReuseCounter reuse;
  std::atomic<std::size_t> live_bytes = 0;
  std::atomic<int> lane_count = 0;
  std::atomic<std::uint32_t> pattern_count = 0;
  std::mutex parcel_mutex;
  std::optional<Parcel> parcel;
};

/// One thread's part.
class Actor {
 public:
  Actor(Stage& stage, int index) : stage_(stage), index_(index) {
    std::seed_seq seeds{stage.workload.seed, static_cast<std::uint32_t>(index)};
    random_.seed(seeds);
    while (lanes_.size() < stage.workload.queues_per_thread) lanes_.push_back(new_lane());
    lanes_.push_back(stage.common_lane);
    if (!stage.is_cuda) return;
    if (index % 2 == 1) lanes_.back().stream = allocator().wrap_stream(CU_STREAM_LEGACY);
    // The tool deadlocks with the driver if a thread that has this stream ends beside others.
    if (is_under_compute_sanitizer()) return;
    lanes_.push_back({allocator().wrap_stream(CU_STREAM_PER_THREAD), ++stage_.lane_count});
  }

  ChurnCounts run() {
    const Clock::time_point end = Clock::now() + stage_.workload.duration;
    for (int round = 1; round <= stage_.workload.rounds || Clock::now() < end; ++round) {
      stage_.kernels.delay(native(any_lane()), std::chrono::microseconds(500 + below(2500)));
      for (int block = 0; block < stage_.workload.blocks_per_round; ++block) add_block();
      if (stage_.workload.drops_queues && below(3) == 0)
        replace_lane(below(stage_.workload.queues_per_thread));
      if (index_ == 0 && round % kRoundsBetweenTrims == 0) {
        allocator().pool().trim();
        stage_.reuse.forget_frees();
      }
      end_round();
    }
    while (!small_.empty()) retire_one(small_);
    while (!large_.empty()) retire_one(large_);
    swap_parcel(std::nullopt);
    return counts_;
  }

 private:
  Allocator& allocator() { return stage_.allocator; }
  void* native(std::size_t lane) { return lanes_[lane].stream.native; }
  Lane new_lane() { return {allocator().create_stream(), ++stage_.lane_count}; }

  std::size_t below(std::size_t bound) { return random_() % bound; }
  std::size_t any_lane() { return below(lanes_.size()); }
  std::size_t lane_other_than(std::size_t lane) {
    return (lane + 1 + below(lanes_.size() - 1)) % lanes_.size();
  }

  std::size_t pick_size() {
    // Sizes that repeat are the ones that caches serve.
    if (last_size_ != 0 && below(4) == 0) return last_size_;
    const bool is_large = below(10) == 0;
    std::uniform_real_distribution exponent(
        is_large ? std::log2(kLargeBlock) : 0.0,
        std::log2(is_large ? stage_.workload.largest_block : kLargeBlock));
    return last_size_ = static_cast<std::size_t>(std::exp2(exponent(random_)));
  }

  std::size_t pick_alignment() {
    return allocator().has_full_api() && below(16) == 0 ? engine::kMaxAlignment >> below(16)
                                                        : default_alignment;
  }

  /// Retires blocks until `size` more may be live. False if other threads hold too much.
  bool make_room(std::size_t size) {
    if (small_.size() >= kSmallBlocksKept) retire_one(small_);
    for (;;) {
      if (const std::size_t live = stage_.live_bytes += size; live <= stage_.workload.live_bytes) {
        counts_.peak_live_bytes = std::max(counts_.peak_live_bytes, live);
        return true;
      }
      stage_.live_bytes -= size;
      if (large_.empty()) return false;
      retire_one(large_);
    }
  }

  void add_block() {
    const std::size_t size = pick_size();
    const std::size_t alignment = pick_alignment();
    const std::size_t lane = any_lane();
    if (!make_room(size)) return;
    void* const data = allocator().allocate(size, alignment, lanes_[lane].stream);
    if (data == nullptr) {
      ++counts_.refusals;
      stage_.live_bytes -= size;
      if (!large_.empty()) retire_one(large_);
      return;
    }
    ++counts_.allocations;
    if (std::bit_cast<std::uintptr_t>(data) % alignment != 0) ++counts_.misaligned;

    if (below(12) == 0) {
      // Never used, so no wait is due. Earlier work of `lane` on this memory may still be pending.
      allocator().deallocate(data, lanes_[lane_other_than(lane)].stream);
      stage_.live_bytes -= size;
      return;
    }
    stage_.reuse.note_allocation(data, size, lanes_[lane].id);
    const Block block{{data, size, ++stage_.pattern_count}, lane};
    stage_.kernels.fill(native(lane), block.contents);
    (size < kLargeBlock ? small_ : large_).push_back(block);
  }

  void retire_one(std::vector<Block>& blocks) {
    std::swap(blocks[below(blocks.size())], blocks.back());
    const auto [contents, home] = blocks.back();
    blocks.pop_back();
    const std::size_t other = lane_other_than(home);
    // Most stay at home: waits at every turn would keep the queues in step, and hide races.
    switch (below(16)) {
      case 0:
        order(other, home);
        return check_and_free(contents, other);
      case 1:
        order(other, home);
        check(contents, other);
        // What a program does where there is no record_use.
        allocator().has_full_api() ? allocator().record_use(contents.data, lanes_[other].stream)
                                   : order(home, other);
        return check_and_free(contents, home);
      case 2:
        return swap_parcel(Parcel{contents, stage_.queues.record(native(home))});
      default:
        return check_and_free(contents, home);
    }
  }

  void order(std::size_t later, std::size_t earlier) {
    stage_.queues.wait(native(later), stage_.queues.record(native(earlier)));
  }

  void check(const Contents& contents, std::size_t lane) {
    stage_.kernels.check(native(lane), contents);
    counts_.bytes_to_check += contents.size;
  }

  void check_and_free(const Contents& contents, std::size_t lane) {
    check(contents, lane);
    stage_.reuse.note_free(contents.data, contents.size, lanes_[lane].id);
    allocator().deallocate(contents.data, lanes_[lane].stream);
    stage_.live_bytes -= contents.size;
  }

  /// Leaves `parcel` for whichever thread comes next, and retires the one that was waiting.
  void swap_parcel(std::optional<Parcel> parcel) {
    {
      const std::lock_guard lock(stage_.parcel_mutex);
      std::swap(parcel, stage_.parcel);
    }
    if (!parcel) return;
    const std::size_t lane = any_lane();
    stage_.queues.wait(native(lane), parcel->filled);
    check_and_free(parcel->contents, lane);
  }

  /// The new queue does not wait for the old one, and so overtakes it.
  void replace_lane(std::size_t lane) {
    stage_.kernels.delay(native(lane), std::chrono::milliseconds(2));
    for (std::vector<Block>* blocks : {&small_, &large_}) {
      std::erase_if(*blocks, [&](const Block& block) {
        if (block.lane == lane) check_and_free(block.contents, lane);
        return block.lane == lane;
      });
    }
    const Event end = stage_.queues.record(native(lane));
    lanes_[lane] = {};
    if (!stage_.queues.is_finished(end)) ++counts_.queues_dropped_busy;
    lanes_[lane] = new_lane();
  }

  void end_round() {
    if (!round_ends_.empty() && !std::ranges::all_of(round_ends_.back(), [&](const Event& end) {
          return stage_.queues.is_finished(end);
        })) {
      ++counts_.rounds_run_ahead;
    }
    std::vector<Event>& ends = round_ends_.emplace_back();
    for (const Lane& lane : lanes_) ends.push_back(stage_.queues.record(lane.stream.native));
    if (round_ends_.size() > stage_.workload.rounds_ahead) {
      for (const Event& end : round_ends_.front()) stage_.queues.block_until(end);
      round_ends_.pop_front();
    }
  }

  Stage& stage_;
  const int index_;
  std::mt19937_64 random_;
  std::vector<Lane> lanes_;
  std::vector<Block> small_;
  std::vector<Block> large_;
  std::size_t last_size_ = 0;
  std::deque<std::vector<Event>> round_ends_;
  ChurnCounts counts_;
};

}  // namespace

ChurnCounts churn(const Workload& workload, Allocator& allocator, Kernels& kernels) {
  Stage stage{workload, allocator, kernels};
  std::vector<std::future<ChurnCounts>> actors;
  actors.reserve(workload.threads);
  for (int index = 0; index < workload.threads; ++index) {
    actors.push_back(
        std::async(std::launch::async, [&stage, index] { return Actor(stage, index).run(); }));
  }
  ChurnCounts total;
  for (std::future<ChurnCounts>& actor : actors) {
    const ChurnCounts counts = actor.get();
    total.allocations += counts.allocations;
    total.refusals += counts.refusals;
    total.misaligned += counts.misaligned;
    total.bytes_to_check += counts.bytes_to_check;
    total.rounds_run_ahead += counts.rounds_run_ahead;
    total.queues_dropped_busy += counts.queues_dropped_busy;
    total.peak_live_bytes = std::max(total.peak_live_bytes, counts.peak_live_bytes);
  }
  total.reuses_across_queues = stage.reuse.count();
  return total;
}

}  // namespace streampool::test
