// Seeded random programs on queues that run in a random order, far behind the host.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "test/pool/oracle.hpp"
#include "test/pool/rig.hpp"

namespace streampool::engine {
namespace {

struct Variant {
  std::string name;
  Settings settings;
  sim::Hardware hardware;
  bool must_stitch = true;
  bool must_wait = true;
};

void PrintTo(const Variant& variant, std::ostream* out) { *out << variant.name; }

class Program {
 public:
  Program(const Variant& variant, unsigned seed)
      : rig_(variant.settings, variant.hardware), random_(seed) {
    for (std::size_t index = 0; index < lanes_.size(); ++index) open_lane(index);
  }

  Stats run(int steps) {
    for (int step = 0; step < steps && !testing::Test::HasFailure(); ++step) {
      take_step();
      EXPECT_LE(rig_.pool.supply().quota().reserved(), rig_.pool.settings().limit);
      if (step % 100 == 0) check_inventory();
    }
    while (!live_.empty()) free_one();
    finish_all_work();
    rig_.trim();
    const Stats stats = rig_.pool.stats();
    EXPECT_EQ(stats.allocated_bytes, 0U);
    EXPECT_EQ(stats.reserved_bytes, 0U);
    EXPECT_EQ(rig_.memory.info().free_bytes, rig_.memory.info().total_bytes);
    return stats;
  }

 private:
  /// A queue, which is raw if it has no timeline.
  struct Lane {
    QueueHandle handle{};
    Timeline* timeline = nullptr;
    std::shared_ptr<bool> gate;
  };
  struct Live {
    Extent extent;
    /// 0 if it has never been written.
    Oracle::Tag tag = 0;
    std::size_t lane = 0;
    /// Whether it was allocated under the promise that its lane has now.
    bool is_promised = false;
  };
  /// One of the program's own.
  struct Event {
    EventHandle handle = EventHandle::kNone;
    StampSet history;
  };

  std::size_t below(std::size_t bound) { return random_() % bound; }
  bool one_in(std::size_t odds) { return below(odds) == 0; }
  TimelineTable& timelines() { return rig_.device.timelines(); }

  void open_lane(std::size_t index) {
    const QueueHandle handle = rig_.queues.create_queue();
    lanes_[index] = {handle, one_in(3) ? nullptr : &timelines().promise(handle), nullptr};
  }

  TimelineTable::Pin timeline_of(std::size_t index) {
    const Lane& lane = lanes_[index];
    return lane.timeline != nullptr ? TimelineTable::pin(*lane.timeline)
                                    : timelines().find_raw(lane.handle);
  }

  void take_step() {
    const std::size_t dice = below(1000);
    if (dice < 800) return below(2 * kTypicalLive) >= live_.size() ? allocate() : free_one();
    if (dice < 840) return use_elsewhere();
    if (dice < 870) return use_event(events_[below(events_.size())]);
    if (dice < 960) return run_some();
    if (dice < 975) return toggle_stall(lanes_[below(lanes_.size())]);
    if (dice < 985) return rewrap(below(lanes_.size()));
    if (dice < 992) return replace_lane(below(lanes_.size()));
    if (dice < 996) return synchronize();
    rig_.pool.supply().trim_to(below(rig_.reserved() + 1));
  }

  void allocate() {
    // Few distinct sizes, so that caches and kept windows are hit.
    const std::size_t size = ((4 + below(3)) << (one_in(3) ? 19 + below(4) : 4 + below(18))) - 3;
    const std::size_t alignment = one_in(8) ? std::size_t{1} << below(22) : kMinAlignment;
    const std::size_t lane = below(lanes_.size());
    const bool is_stalled = std::ranges::any_of(lanes_, [](const Lane& one) { return !!one.gate; });
    const bool is_on_host = one_in(12);
    const auto try_allocate = [&] {
      return rig_.pool.allocate(size, alignment,
                                is_on_host ? timelines().host() : *timeline_of(lane));
    };
    const Address address = try_allocate();
    if (address == 0) return is_stalled ? void() : expect_no_room(try_allocate);
    EXPECT_EQ(address % std::max(alignment, kMinAlignment), 0U);
    const Live block{{address, size},
                     one_in(6) ? 0 : ++last_tag_,
                     lane,
                     !is_on_host && lanes_[lane].timeline != nullptr};
    const auto write = [this, block] { oracle_.fill(block.extent, block.tag); };
    if (block.tag != 0) is_on_host ? write() : rig_.queues.submit(lanes_[lane].handle, write);
    live_.push_back(block);
  }

  /// All that a program could do about a failure makes no difference.
  void expect_no_room(const std::function<Address()>& try_allocate) {
    rig_.run_all();
    rig_.trim();
    EXPECT_EQ(try_allocate(), 0U);
  }

  void record(std::size_t lane, Event& event) {
    event.history = timeline_of(lane)->history();
    event.handle = rig_.queues.record(lanes_[lane].handle, event.handle);
  }

  /// The pool does not hear of every wait.
  void wait(std::size_t lane, const Event& event) {
    rig_.queues.wait(lanes_[lane].handle, event.handle);
    if (one_in(2)) timeline_of(lane)->learn(event.history);
  }

  void use_event(Event& event) {
    const std::size_t lane = below(lanes_.size());
    if (event.handle == EventHandle::kNone || one_in(3)) return record(lane, event);
    if (rig_.queues.is_finished(event.handle)) return Timeline::finish_all(event.history);
    wait(lane, event);
  }

  /// Every reserved byte is in one item, and the live ones are the program's blocks.
  void check_inventory() {
    const Inventory all = rig_.pool.inventory();
    std::map<Inventory::State, std::size_t> bytes;
    std::map<Address, std::size_t> live;
    std::vector<Extent> memory;
    for (const Inventory::Item& item : all.items) {
      bytes[item.state] += item.extent.size;
      if (item.state == Inventory::State::kLive) live[item.extent.address] = item.requested;
      if (item.pieces.empty()) memory.push_back(item.extent);
      memory.insert(memory.end(), item.pieces.begin(), item.pieces.end());
    }
    std::ranges::sort(memory, {}, &Extent::address);
    EXPECT_EQ(std::ranges::adjacent_find(
                  memory, [](Extent low, Extent high) { return low.end() > high.address; }),
              memory.end());

    std::map<Address, std::size_t> expected;
    std::size_t requested = 0;
    for (const Live& block : live_) requested += expected[block.extent.address] = block.extent.size;
    EXPECT_EQ(live, expected);
    const Stats stats = rig_.pool.stats();
    EXPECT_EQ(stats.requested_bytes, requested);
    EXPECT_EQ(stats.allocated_bytes, bytes[Inventory::State::kLive]);
    EXPECT_EQ(stats.pending_bytes, bytes[Inventory::State::kPending]);
    EXPECT_EQ(stats.reserved_bytes,
              stats.allocated_bytes + stats.pending_bytes + bytes[Inventory::State::kCached]);
  }

  void check_on(std::size_t lane, const Live& block) {
    if (block.tag == 0) return;
    if (lane != block.lane) {
      record(block.lane, handover_);
      wait(lane, handover_);
    }
    rig_.queues.submit(lanes_[lane].handle, [this, block] {
      EXPECT_TRUE(oracle_.holds(block.extent, block.tag)) << block.extent.size << " bytes";
    });
  }

  void use_elsewhere() {
    if (live_.empty()) return;
    const Live& block = live_[below(live_.size())];
    const std::size_t lane = below(lanes_.size());
    rig_.pool.record_use(block.extent.address, *timeline_of(lane));
    check_on(lane, block);
  }

  void free_at(std::size_t index) {
    const Live block = live_[index];
    live_[index] = live_.back();
    live_.pop_back();
    const std::size_t lane = one_in(block.tag == 0 ? 1 : 8) ? below(lanes_.size()) : block.lane;
    check_on(lane, block);
    if (!one_in(12)) return rig_.pool.deallocate(block.extent.address, *timeline_of(lane));
    if (!block.is_promised || lane != block.lane) {
      rig_.pool.record_use(block.extent.address, *timeline_of(lane));
    }
    rig_.pool.deallocate_on_host(block.extent.address);
  }
  void free_one() { free_at(one_in(2) ? live_.size() - 1 : below(live_.size())); }

  void run_some() {
    const std::size_t choice = random_();
    for (std::size_t count = below(30); count > 0; --count) rig_.queues.step(choice);
  }

  void toggle_stall(Lane& lane) {
    if (lane.gate) {
      *std::exchange(lane.gate, nullptr) = true;
    } else if (one_in(4)) {
      lane.gate = rig_.stall(lane.handle);
    }
  }

  void rewrap(std::size_t index) {
    for (Live& block : live_) block.is_promised &= block.lane != index;
    Lane& lane = lanes_[index];
    if (lane.timeline != nullptr) timelines().withdraw(*lane.timeline, /*destroyed=*/false);
    lane.timeline = one_in(3) ? nullptr : &timelines().promise(lane.handle);
  }

  /// With work pending. The new queue gets the old one's handle.
  void replace_lane(std::size_t index) {
    for (std::size_t block = live_.size(); block-- > 0;) {
      if (live_[block].lane == index) free_at(block);
    }
    const Lane& lane = lanes_[index];
    if (lane.gate) *lane.gate = true;
    if (lane.timeline != nullptr) timelines().withdraw(*lane.timeline, /*destroyed=*/true);
    rig_.queues.destroy_queue(lane.handle);
    open_lane(index);
  }

  void open_gates() {
    for (Lane& lane : lanes_) {
      if (lane.gate) toggle_stall(lane);
    }
  }
  void synchronize() {
    open_gates();
    timeline_of(below(lanes_.size()))->synchronize();
  }
  void finish_all_work() {
    open_gates();
    rig_.run_all();
    EXPECT_FALSE(rig_.queues.step(0));
  }

  static constexpr std::size_t kTypicalLive = 60;

  Rig rig_;
  Oracle oracle_{rig_.memory};
  std::mt19937_64 random_;
  std::array<Lane, 4> lanes_;
  std::array<Event, 6> events_;
  Event handover_;
  std::vector<Live> live_;
  Oracle::Tag last_tag_ = 0;
};

class RandomPrograms : public testing::TestWithParam<Variant> {};

TEST_P(RandomPrograms, NeverSeeAnotherBlocksData) {
  Stats total;
  for (unsigned seed = 1; seed <= 12 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Stats stats = Program(GetParam(), seed).run(15000);
    total.stitches += stats.stitches;
    total.waits += stats.waits;
  }
  EXPECT_EQ(total.stitches > 0, GetParam().must_stitch);
  EXPECT_EQ(total.waits > 0, GetParam().must_wait);
}

constexpr std::chrono::milliseconds kBriefly(10);

INSTANTIATE_TEST_SUITE_P(
    , RandomPrograms,
    testing::Values(
        Variant{"defaults"}, Variant{"preferring_waits", {.max_pending = 0}},
        Variant{"tight_limit", {.limit = 360 * kMiB, .max_wait = kBriefly}},
        Variant{"small_device", {.max_wait = kBriefly}, {.memory_bytes = 400 * kMiB}},
        Variant{.name = "no_waits",
                .settings = {.limit = 400 * kMiB, .max_pending = kUnlimited, .max_wait = kBriefly},
                .must_wait = false},
        Variant{"small_reservations",
                {.limit = 500 * kMiB, .max_wait = kBriefly},
                {.largest_reservation = 16 * kMiB}},
        Variant{"large_blocks_unpooled",
                {.limit = 400 * kMiB, .max_wait = kBriefly, .max_poolable_size = 16 * kMiB}},
        Variant{.name = "all_unpooled",
                .settings = {.limit = 400 * kMiB, .max_wait = kBriefly, .max_poolable_size = 0},
                .must_stitch = false,
                .must_wait = false},
        Variant{"keeping_little",
                {.max_pending = 0, .capacity = 0, .min_bucket_size = 4096, .max_idle = 64 * kMiB}},
        Variant{"large_steps",
                {.limit = 500 * kMiB, .max_wait = kBriefly, .capacity = 2, .slab_size = 16 * kMiB}},
        Variant{.name = "no_second_mapping",
                .settings = {.limit = 400 * kMiB, .max_wait = kBriefly},
                .hardware = {.maps_twice = false},
                .must_stitch = false},
        Variant{.name = "plain_slabs",
                .settings = {.limit = 500 * kMiB, .max_wait = kBriefly},
                .hardware = {.can_map = false},
                .must_stitch = false}),
    testing::PrintToStringParamName());

}  // namespace
}  // namespace streampool::engine
