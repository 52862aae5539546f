// The simulated device refuses what a driver would, since tests of the engine count on that.
#include <gtest/gtest.h>

#include <array>
#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "backends/sim/sim_backend.hpp"
#include "test/support/fails_with.hpp"

namespace streampool::test {
namespace {

using engine::Access;
using engine::Address;
using engine::EventHandle;
using engine::Extent;
using engine::kGiB;
using engine::kMiB;
using engine::MemoryKind;
using engine::QueueHandle;
using Cause = engine::Failure::Cause;

constexpr std::array kKinds{MemoryKind::kDevice, MemoryKind::kHost, MemoryKind::kWriteCombined,
                            MemoryKind::kShared, MemoryKind::kReadOnlyShared};
constexpr std::array kPattern{std::byte{1}};
/// Nothing is there, so touching it would fault.
constexpr Address kOrdinary = 0x1000;

testing::AssertionResult is_refused(std::string_view rule, const std::function<void()>& action) {
  return fails_with(Cause::kDriver, rule, action);
}

Extent allocate(engine::Backend& device, MemoryKind kind, std::size_t size = 4096) {
  return {device.memory_of(kind)->allocate(size).value(), size};
}

std::size_t used(engine::Backend& device, MemoryKind kind = MemoryKind::kDevice) {
  const engine::MemoryInfo info = device.memory_of(kind)->info();
  return info.total_bytes - info.free_bytes;
}

class Sim : public testing::Test {
 protected:
  void run_all() { first.queues().pause({}); }

  std::shared_ptr<sim::Family> family = std::make_shared<sim::Family>();
  sim::Device first{{}, 0, family};
  sim::Device second{{}, 1, family};
  const QueueHandle a = first.queues().create_queue();
  const QueueHandle b = second.queues().create_queue();
};

TEST_F(Sim, OpenedDevicesAreOneFamilyAndOthersAreNot) {
  const std::unique_ptr<engine::Backend> opened = sim::open(0);
  EXPECT_EQ(sim::open(1)->family(), opened->family());
  sim::Device alone;
  EXPECT_NE(alone.family(), opened->family());
  EXPECT_FALSE(alone.can_access_peer(second));
  EXPECT_FALSE(alone.can_reach(allocate(first, MemoryKind::kHost).address));
}

TEST_F(Sim, EachKindCountsExactlyAgainstItsStore) {
  for (const MemoryKind kind : kKinds) allocate(first, kind, 768);
  EXPECT_EQ(used(first), 3 * 768U);
  EXPECT_EQ(used(second), 0U);
  EXPECT_EQ(used(second, MemoryKind::kHost), 2 * 768U);
  EXPECT_FALSE(second.memory_of(MemoryKind::kHost)->allocate(256 * kGiB));
  EXPECT_TRUE(is_refused("multiple of 256", [&] { first.memory().allocate(100); }));
}

TEST_F(Sim, MemoryIsFreedWholeAsItsKindAndByItsDevice) {
  const Extent memory = allocate(first, MemoryKind::kDevice);
  EXPECT_TRUE(
      is_refused("kind", [&] { first.memory_of(MemoryKind::kShared)->deallocate(memory); }));
  EXPECT_TRUE(is_refused("another device", [&] { second.memory().deallocate(memory); }));
  EXPECT_TRUE(is_refused("whole", [&] { first.memory().deallocate({memory.address, 256}); }));
  EXPECT_TRUE(is_refused("not a mapping", [&] { first.memory().unmap(memory); }));
  first.memory().deallocate(memory);
  second.memory_of(MemoryKind::kHost)->deallocate(allocate(first, MemoryKind::kHost));
  EXPECT_EQ(used(first) + used(first, MemoryKind::kHost), 0U);
}

TEST_F(Sim, OraclesSeeEveryKind) {
  std::vector<Address> positions;
  first.memory().on_unmap(
      [&](Extent memory) { positions.push_back(first.memory().physical(memory).at(0).address); });
  for (const MemoryKind kind : kKinds) {
    const Extent memory = allocate(first, kind);
    first.memory_of(kind)->deallocate(memory);
    EXPECT_TRUE(is_refused("not mapped", [&] { first.memory().physical(memory); }));
  }
  ASSERT_EQ(positions.size(), kKinds.size());
  for (std::size_t i = 1; i < positions.size(); ++i)
    EXPECT_GE(positions[i], positions[i - 1] + 4096);
}

TEST_F(Sim, TilesHaveTheirOwnMemoryAndSlicesShareIt) {
  const auto tile = first.open_sub_device(0);
  const auto other_tile = first.open_sub_device(1);
  const auto slice = tile->open_sub_device(1);
  allocate(*slice, MemoryKind::kDevice);
  EXPECT_EQ(slice->memory().info().total_bytes, 40 * kGiB);
  EXPECT_EQ(used(*tile), 4096U);
  EXPECT_EQ(used(*other_tile) + used(first), 0U);
  EXPECT_EQ(slice->memory_id(), tile->memory_id());
  EXPECT_NE(tile->memory_id(), other_tile->memory_id());
  EXPECT_NE(tile->memory_id(), first.memory_id());
  const QueueHandle queue = slice->queues().create_queue();
  EXPECT_TRUE(
      fails_with(Cause::kInvalidArgument, "queue", [&] { tile->queues().check_queue(queue); }));
  EXPECT_TRUE(
      fails_with(Cause::kInvalidArgument, "sub-device 0", [&] { slice->open_sub_device(0); }));
}

TEST_F(Sim, RecordAllCoversSubDevicesAndNothingAbove) {
  const auto tile = first.open_sub_device(0);
  const auto slice = tile->open_sub_device(0);
  slice->queues().submit(slice->queues().create_queue(), [] {});
  const auto is_idle = [](engine::Backend& device) {
    return device.queues().is_finished(device.queues().record_all(EventHandle::kNone));
  };
  EXPECT_FALSE(is_idle(first));
  EXPECT_FALSE(is_idle(*tile));
  EXPECT_TRUE(is_idle(*tile->open_sub_device(1)));
  EXPECT_TRUE(is_idle(second));
  run_all();
  first.queues().submit(a, [] {});
  EXPECT_TRUE(is_idle(*tile));
}

TEST_F(Sim, WaitingRunsOnlyWhatItNeedsAndPausingRunsAll) {
  std::vector<int> seen;
  first.queues().submit(a, [&] { seen.push_back(1); });
  second.queues().wait(b, first.queues().record(a, EventHandle::kNone));
  first.queues().submit(a, [&] { seen.push_back(2); });
  second.queues().synchronize(b);
  EXPECT_EQ(seen, std::vector{1});
  second.queues().pause(std::chrono::seconds(3));
  EXPECT_EQ(seen, (std::vector{1, 2}));
  EXPECT_EQ(first.queues().now(), std::chrono::seconds(3));
}

TEST_F(Sim, AWaitThatWouldHangThrows) {
  first.queues().submit(a, [&] { first.queues().synchronize(a); });
  EXPECT_TRUE(is_refused("never finish", [&] { run_all(); }));
  first.queues().submit_gate(a, [] { return false; });
  const EventHandle event = first.queues().record(a, EventHandle::kNone);
  EXPECT_TRUE(is_refused("never finish", [&] { first.queues().await(event); }));
}

TEST_F(Sim, ABorrowedEventIsNoSpare) {
  sim::Queues& queues = first.queues();
  const EventHandle event =
      queues.borrow_event(queues.native_event(queues.record(a, EventHandle::kNone)));
  EXPECT_TRUE(is_refused("borrowed", [&] { queues.record(a, event); }));
}

TEST_F(Sim, ACommandOnMemoryFreedBeforeItRunsIsRefused) {
  const std::vector<std::function<void(Extent)>> commands{
      [&](Extent memory) { first.commands()->copy(a, memory.address, kOrdinary, memory.size); },
      [&](Extent memory) { first.commands()->copy(a, kOrdinary, memory.address, memory.size); },
      [&](Extent memory) { first.commands()->fill(a, memory, kPattern); },
      [&](Extent memory) { first.commands()->prefetch(a, memory, engine::Place::kHost); }};
  for (const auto& command : commands) {
    const Extent memory = allocate(first, MemoryKind::kShared);
    command(memory);
    EXPECT_NO_THROW(run_all());
    command(memory);
    first.memory_of(MemoryKind::kShared)->deallocate(memory);
    EXPECT_TRUE(is_refused("not mapped", [&] { run_all(); }));
  }
}

TEST_F(Sim, MalformedCommandsAreRefusedAtOnce) {
  const Extent memory = allocate(first, MemoryKind::kDevice);
  sim::Commands& commands = *first.commands();
  const std::array<std::byte, 8> pattern{};
  EXPECT_TRUE(is_refused("empty", [&] { commands.copy(a, memory.address, kOrdinary, 0); }));
  EXPECT_TRUE(is_refused("overlap", [&] { commands.copy(a, kOrdinary + 1, kOrdinary, 2); }));
  EXPECT_TRUE(is_refused("1, 2 or 4", [&] { commands.fill(a, memory, pattern); }));
  EXPECT_TRUE(is_refused("multiples", [&] {
    commands.fill(a, {memory.address, 3}, {pattern.data(), 2});
  }));
  EXPECT_TRUE(is_refused("shared", [&] { commands.prefetch(a, memory, engine::Place::kHost); }));
  EXPECT_FALSE(first.queues().step(0));
}

TEST_F(Sim, PeerAccessGoesOneWayAndMustHoldWhenTheWorkRuns) {
  const Extent memory = allocate(first, MemoryKind::kDevice);
  EXPECT_FALSE(second.can_reach(memory.address));
  second.set_peer_access(first, true);
  EXPECT_TRUE(second.can_reach(memory.address));
  EXPECT_FALSE(first.can_reach(allocate(second, MemoryKind::kDevice).address));
  EXPECT_TRUE(is_refused("already", [&] { second.set_peer_access(first, true); }));

  second.commands()->fill(b, memory, kPattern);
  second.set_peer_access(first, false);
  EXPECT_TRUE(is_refused("cannot reach", [&] { run_all(); }));
  EXPECT_TRUE(is_refused("not enabled", [&] { second.set_peer_access(first, false); }));
}

TEST_F(Sim, MappedMemoryGoesByItsOwnAccess) {
  sim::Memory& pages = first.memory();
  const Extent where{pages.reserve(2 * kMiB, 0, 0).value(), 2 * kMiB};
  pages.map(where, pages.create(where.size).value(), 0);
  pages.set_access(where, Access::kRead);
  second.set_peer_access(first, true);
  EXPECT_FALSE(second.can_reach(where.address));
  second.commands()->copy(b, kOrdinary, where.address, 1);
  EXPECT_NO_THROW(run_all());
  first.commands()->copy(a, where.address, kOrdinary, 1);
  EXPECT_TRUE(is_refused("cannot reach", [&] { run_all(); }));
}

TEST_F(Sim, ImportsKeepStrictBooksForTheFamily) {
  sim::Imports& imports = *first.imports();
  const Extent range{kOrdinary, 8192};
  EXPECT_TRUE(is_refused("whole pages", [&] { imports.import_range({kOrdinary, 100}); }));
  ASSERT_TRUE(imports.import_range(range));
  EXPECT_TRUE(is_refused("overlaps", [&] {
    second.imports()->import_range({kOrdinary + 4096, 8192});
  }));
  EXPECT_TRUE(is_refused("whole imported", [&] { imports.release_range({kOrdinary, 4096}); }));
  second.commands()->copy(b, allocate(second, MemoryKind::kDevice).address, range.end() - 1, 1);
  EXPECT_TRUE(is_refused("pending", [&] { imports.release_range(range); }));
  ASSERT_EQ(imports.ranges().size(), 1U);
  EXPECT_EQ(imports.ranges().front().end(), range.end());
  run_all();
  imports.release_range(range);
  EXPECT_TRUE(imports.ranges().empty());
}

TEST(SimHardware, MayLackSharedMemoryAndImports) {
  sim::Device device({.has_shared_memory = false, .can_import = false});
  EXPECT_EQ(device.memory_of(MemoryKind::kShared), nullptr);
  EXPECT_EQ(device.open_sub_device(0)->imports(), nullptr);
  EXPECT_TRUE(fails_with(Cause::kUnsupported, "shared memory", [&] {
    device.commands()->prefetch(sim::Queues::kPerThread, {kOrdinary, 1}, engine::Place::kHost);
  }));
}

TEST(SimHardware, MayMapAPageOnlyOnce) {
  sim::Device device({.maps_twice = false});
  sim::Memory& pages = device.memory();
  const Address base = pages.reserve(4 * kMiB, 0, 0).value();
  const engine::PageHandle page = pages.create(2 * kMiB).value();
  pages.map({base, 2 * kMiB}, page, 0);
  EXPECT_TRUE(is_refused("only once", [&] { pages.map({base + 2 * kMiB, 2 * kMiB}, page, 0); }));
}

TEST(SimHardware, MayWaitForAllWorkToDeallocate) {
  sim::Device device({.blocks_to_deallocate = true});
  const Extent memory = allocate(device, MemoryKind::kHost);
  engine::MemoryProvider& host = *device.memory_of(MemoryKind::kHost);
  bool is_open = false;
  device.queues().submit_gate(device.queues().create_queue(), [&] { return is_open; });
  EXPECT_TRUE(is_refused("never finish", [&] { host.deallocate(memory); }));
  is_open = true;
  host.deallocate(memory);
  EXPECT_FALSE(device.queues().step(0));
}

class SimPrices : public testing::Test {
 protected:
  /// The microseconds that have been charged since it was last called.
  double charged() {
    const std::chrono::nanoseconds before = std::exchange(total, memory.estimated_driver_time());
    return std::chrono::duration<double, std::micro>(total - before).count();
  }

  sim::Device device;
  sim::Memory& memory = device.memory();
  std::chrono::nanoseconds total{};
};

TEST_F(SimPrices, GoByThePageAndLeaveTheClockAlone) {
  const std::chrono::nanoseconds start = device.queues().now();
  const Extent range{memory.reserve(34 * kMiB, 0, 0).value(), 34 * kMiB};
  const engine::PageHandle small = memory.create(2 * kMiB).value();
  EXPECT_EQ(charged(), 12);
  const engine::PageHandle large = memory.create(32 * kMiB).value();
  EXPECT_EQ(charged(), 13.05);
  memory.map({range.address, 2 * kMiB}, small, 0);
  memory.map({range.address + (2 * kMiB), 32 * kMiB}, large, 0);
  EXPECT_EQ(charged(), 2 * 1.5);
  memory.set_access(range, Access::kReadWrite);
  EXPECT_EQ(charged(), 2 * 31);
  memory.unmap(range);
  EXPECT_EQ(charged(), 2 * 20);
  memory.destroy(small);
  EXPECT_EQ(charged(), 13);
  memory.destroy(large);
  EXPECT_EQ(charged(), 25);
  EXPECT_FALSE(memory.create(81 * kGiB));
  EXPECT_EQ(charged(), 0);
  EXPECT_EQ(device.queues().now(), start);
}

TEST_F(SimPrices, OfSegmentsAreNearWhatWasMeasured) {
  const auto pair = [&](MemoryKind kind, std::size_t size) {
    device.memory_of(kind)->deallocate(allocate(device, kind, size));
    return charged();
  };
  EXPECT_EQ(pair(MemoryKind::kDevice, kMiB), 77);
  EXPECT_NEAR(pair(MemoryKind::kDevice, kGiB), 574, 2);
  EXPECT_EQ(pair(MemoryKind::kHost, 4096), 1000);
  EXPECT_NEAR(pair(MemoryKind::kHost, 8 * kGiB), 686'000, 20'000);
  EXPECT_NEAR(pair(MemoryKind::kWriteCombined, 8 * kGiB), 4'500'000, 100'000);
}

}  // namespace
}  // namespace streampool::test
