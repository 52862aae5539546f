// What a program gets, through the public API, where Intel's driver departs from the specification.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <functional>
#include <string_view>
#include <tuple>
#include <vector>

#include "backends/level_zero/loader.hpp"
#include "streampool/streampool.hpp"
#include "test/level_zero/fault.hpp"
#include "test/support/gate.hpp"
#include "test/support/refusals.hpp"

namespace streampool::test {
namespace {

using Bytes = std::vector<std::uint8_t>;

constexpr std::size_t kPage = std::size_t{2} << 20;

testing::AssertionResult is_unsupported(std::string_view text, const std::function<void()>& call) {
  return is_refused(ErrorCode::unsupported, text, call);
}

class TwoGpus : public testing::Test {
 protected:
  void TearDown() override {
    ze::set_fault({});
    EXPECT_EQ(counts().peer_views, 0U);
    EXPECT_EQ(counts().resident_without_address, 0U);
  }

  static ze::Counts counts() { return ze::driver_counts().value(); }

  static testing::AssertionResult holds(const Queue& on, const void* memory, std::size_t size,
                                        std::uint8_t value) {
    Bytes found(size);
    on.copy(found.data(), memory, size);
    on.synchronize();
    if (found == Bytes(size, value)) return testing::AssertionSuccess();
    const auto wrong = std::ranges::find_if(found, [&](auto byte) { return byte != value; });
    return testing::AssertionFailure() << "byte " << wrong - found.begin() << " is " << +*wrong;
  }

  /// Appends to the peer's list as a program would, unseen by the library.
  void fill_natively_on_peer(void* memory, std::uint8_t value, std::size_t size) const {
    there.submit_native([&](void* list) {
      level_zero::ze().append_fill(static_cast<ze_command_list_handle_t>(list), memory, &value, 1,
                                   size, nullptr, 0, nullptr);
    });
    there.synchronize();
  }

  Device device{Backend::level_zero, 0};
  Device peer{Backend::level_zero, 1};
  Queue queue{device};
  Queue there{peer};
};

using Pools = TwoGpus;
using Peers = TwoGpus;
using Copies = TwoGpus;
// These need a driver that maps.
using Mappings = TwoGpus;
using MappingsAndPeers = TwoGpus;
// Each of these runs under a profile of its own.
using OnOldDriver = TwoGpus;
using OnLoneGpu = TwoGpus;

TEST_F(OnOldDriver, TheDefaultPoolWorksWithoutVirtualMemory) {
  EXPECT_FALSE(virtual_memory_info(device).supported);
  const Buffer block(3 * kPage, queue);
  queue.memset(block.data(), 1, block.size());
  EXPECT_TRUE(holds(queue, block.data(), block.size(), 1));
  EXPECT_TRUE(is_unsupported("cannot map", [&] { Pool(device, "mapping=on"); }));
}

TEST_F(Pools, WorkOnADriverThatMakesNothingResident) {
  ze::set_fault({ZE_RESULT_ERROR_UNINITIALIZED, "zeContextMakeMemoryResident"});
  const Buffer block(Pool(device), kPage, queue);
  EXPECT_NE(ze::struck_function(), nullptr);
  queue.memset(block.data(), 1, kPage);
  EXPECT_TRUE(holds(queue, block.data(), kPage, 1));
}

// The driver moves a whole allocation when the host touches it, under any work on its other blocks.
TEST_F(Pools, GiveEachSharedBlockAnAllocationOfItsOwn) {
  for (const MemoryKind kind : {MemoryKind::shared, MemoryKind::read_only_shared}) {
    const Pool pool(device, kind);
    for (const Buffer& block : std::array{Buffer(pool, 256, queue), Buffer(pool, 256, queue)}) {
      void* base = nullptr;
      level_zero::ze().get_address_range(static_cast<ze_context_handle_t>(device.native()),
                                         block.data(), &base, nullptr);
      EXPECT_EQ(base, block.data());
    }
  }
}

TEST_F(OnLoneGpu, PoolsMapPagesButStitchNone) {
  const Pool pool(device, "limit=6M");
  std::array<Buffer, 3> blocks;
  for (Buffer& block : blocks) block = Buffer(pool, kPage, queue);
  EXPECT_EQ(counts().physical_bytes, 3 * kPage);
  queue.memset(blocks[1].data(), 1, kPage);
  blocks[0].reset();
  blocks[2].reset();
  const Buffer joined(pool, 2 * kPage, queue);
  queue.memset(joined.data(), 2, joined.size());
  EXPECT_TRUE(holds(queue, joined.data(), joined.size(), 2));
  EXPECT_TRUE(holds(queue, blocks[1].data(), kPage, 1));
  EXPECT_EQ(counts().physical_bytes, 3 * kPage);
}

TEST_F(Peers, ReachBlocksFromBeforeAndAfterAccessWasEnabled) {
  const Pool pool(device);
  std::array<Buffer, 2> small{Buffer(pool, kPage, queue), Buffer(pool, kPage, queue)};
  small = {};
  const Buffer before(pool, 3 * kPage, queue);
  peer.enable_peer_access(device);
  const Buffer after(pool, 3 * kPage, queue);
  there.wait(queue);
  for (const Buffer* block : {&before, &after}) {
    there.memset(block->data(), 4, block->size());
    there.synchronize();
    EXPECT_TRUE(holds(queue, block->data(), block->size(), 4));
  }
  peer.disable_peer_access(device);
}

TEST_F(Peers, NeedNoCallToUseABlockAsTheyWouldAPlainAllocation) {
  const Pool pool(device);
  for (std::uint8_t round = 1; round < 4; ++round) {
    Buffer block(pool, round * kPage, queue);
    queue.synchronize();
    fill_natively_on_peer(block.data(), round, block.size());
    EXPECT_TRUE(holds(queue, block.data(), block.size(), round));
    block.reset();
    queue.synchronize();
    pool.trim();
  }
}

TEST_F(MappingsAndPeers, AccessIsRefusedWhileMemoryIsMapped) {
  const Pool pool(device, "mapping=on");
  Buffer block(pool, 2 * kPage, queue);
  EXPECT_TRUE(is_unsupported("mapped memory", [&] { peer.enable_peer_access(device); }));
  EXPECT_TRUE(is_invalid("no access", [&] { there.memset(block.data(), 1, 1); }));
  queue.memset(block.data(), 2, block.size());
  there.wait(queue);
  EXPECT_TRUE(holds(there, block.data(), block.size(), 2));

  block.reset();
  queue.synchronize();
  pool.trim();
  peer.enable_peer_access(device);
  peer.disable_peer_access(device);
}

TEST_F(MappingsAndPeers, MappingIsRefusedWhileThereIsAccess) {
  const Pool pool(device, "mapping=on");
  GrowableBuffer growable(kPage, queue);
  const AddressRange range(device, kPage);
  peer.enable_peer_access(device);
  EXPECT_TRUE(is_unsupported("mapped memory", [&] { Buffer(pool, kPage, queue).reset(); }));
  EXPECT_TRUE(is_unsupported("mapped memory", [&] { growable.resize(1); }));
  EXPECT_TRUE(
      is_unsupported("mapped memory", [&] { Mapping(range, 0, PhysicalMemory(device, kPage)); }));
  EXPECT_EQ(counts().mappings + counts().physical_bytes, 0U);
  peer.disable_peer_access(device);
  EXPECT_NE(Buffer(pool, kPage, queue).data(), nullptr);
}

TEST_F(MappingsAndPeers, APeersCopyFollowsARemapping) {
  const AddressRange range(device, 2 * kPage);
  for (const std::uint8_t value : {1, 2}) {
    Mapping first(range, 0, PhysicalMemory(device, kPage));
    const Mapping second(range, kPage, PhysicalMemory(device, kPage));
    EXPECT_TRUE(
        is_unsupported("mapped memory", [&] { first.set_access(AccessMode::read_write, peer); }));
    const Bytes sent(2 * kPage, value);
    there.copy(range.data(), sent.data(), sent.size());
    there.synchronize();
    EXPECT_TRUE(holds(queue, range.data(), sent.size(), value));
  }
}

TEST_F(MappingsAndPeers, TilesOfOneGpuShareMappings) {
  const std::vector<Device> tiles = device.sub_devices();
  const Queue other_tile(tiles[1]);
  GrowableBuffer growable(2 * kPage, Queue(tiles[0]));
  growable.resize(kPage);
  tiles[1].enable_peer_access(tiles[0]);
  growable.resize(2 * kPage);
  other_tile.memset(growable.data(), 3, growable.size());
  EXPECT_TRUE(holds(other_tile, growable.data(), growable.size(), 3));
  tiles[1].disable_peer_access(tiles[0]);
}

TEST_F(Mappings, OfTwoGpusDoNotShareARange) {
  const AddressRange range(device, 2 * kPage);
  const PhysicalMemory theirs(peer, kPage);
  Mapping ours(range, kPage, PhysicalMemory(device, kPage));
  EXPECT_TRUE(is_unsupported("one address range", [&] { Mapping(range, 0, theirs); }));
  ours.unmap();
  const Mapping alone(range, 0, theirs);
  there.memset(alone.data(), 1, kPage);
  EXPECT_TRUE(holds(there, alone.data(), kPage, 1));
}

TEST_F(Mappings, KeepTheirOffsetThroughEveryChangeOfAccess) {
  const AddressRange range(device, 2 * kPage);
  const PhysicalMemory memory(device, 2 * kPage);
  {
    Mapping whole(range, 0, memory);
    whole.record_use(queue);
    queue.memset(whole.data(), 1, 2 * kPage);
    queue.memset(whole.data<char>() + kPage, 2, kPage);
  }
  Mapping part(range, 0, memory, kPage, kPage);
  EXPECT_TRUE(holds(queue, part.data(), kPage, 2));
  part.set_access(AccessMode::none);
  part.set_access(AccessMode::read_write);
  EXPECT_TRUE(holds(queue, part.data(), kPage, 2));
}

TEST_F(Mappings, AreNeverReadOnly) {
  const AddressRange range(device, kPage);
  const PhysicalMemory memory(device, kPage);
  EXPECT_TRUE(is_unsupported("read-only", [&] { Mapping(range, 0, memory, AccessMode::read); }));
  Mapping mapping(range, 0, memory);
  EXPECT_TRUE(is_unsupported("read-only", [&] { mapping.set_access(AccessMode::read); }));
  EXPECT_EQ(mapping.access(), AccessMode::read_write);
}

TEST_F(Mappings, WithNoAccessAreOutOfTheDevicesReach) {
  const AddressRange range(device, kPage);
  const std::size_t before = counts().mappings;
  Mapping mapping(range, 0, PhysicalMemory(device, kPage), AccessMode::none);
  EXPECT_EQ(counts().mappings, before);
  mapping.set_access(AccessMode::read_write);
  EXPECT_EQ(counts().mappings, before + 1);
  mapping.set_access(AccessMode::none);
  EXPECT_EQ(counts().mappings, before);
  EXPECT_EQ(counts().resident_without_address, 0U);
  char byte = 0;
  EXPECT_TRUE(is_invalid("access", [&] { queue.memset(mapping.data(), 1, 1); }));
  EXPECT_TRUE(is_invalid("access", [&] { queue.copy(&byte, mapping.data(), 1); }));
}

TEST_F(Mappings, OfOneMemoryComeOneAtATime) {
  const AddressRange range(device, 2 * kPage);
  const PhysicalMemory memory(device, 2 * kPage);
  Mapping first(range, 0, memory, 0, kPage);
  queue.memset(first.data(), 5, kPage);
  first.record_use(queue);
  EXPECT_TRUE(is_unsupported("one address", [&] { Mapping(range, kPage, memory, kPage, kPage); }));
  first.unmap();
  EXPECT_EQ(counts().resident_without_address, 0U);
  const Mapping moved(range, kPage, memory, 0, kPage);
  EXPECT_TRUE(holds(queue, moved.data(), kPage, 5));
}

TEST_F(Copies, SendWhatAnEarlierTaskOrCopyWroteToPageableMemory) {
  for (const std::size_t size : {std::size_t{1}, 9 * kPage}) {
    const Buffer ours(size, queue);
    const Buffer pinned(device.default_pool(MemoryKind::host), size, queue);
    const Buffer theirs(size, there);
    queue.wait(there);
    Bytes written(size);
    Bytes relayed(size);
    Gate gate;
    queue.submit(gate.task());
    queue.submit([&] { std::memset(written.data(), 6, size); });
    queue.copy(ours.data(), written.data(), size);
    queue.copy(relayed.data(), ours.data(), size);
    queue.copy(pinned.data(), relayed.data(), size);
    queue.copy(theirs.data(), relayed.data(), size);
    gate.open();
    for (const Buffer* block : {&ours, &pinned, &theirs}) {
      EXPECT_TRUE(holds(queue, block->data(), size, 6));
    }
  }
}

TEST_F(Copies, OfPageableMemoryLeaveAnEarlierTaskFreeToUseTheQueue) {
  const Buffer block(Pool(device, "mapping=off"), 1, queue);
  const std::uint8_t sent = 7;
  std::uint8_t received = 0;
  Gate gate;
  queue.submit(gate.task());
  queue.submit([&] { std::ignore = queue.record(); });
  queue.copy(block.data(), &sent, 1);
  queue.copy(&received, block.data(), 1);
  gate.open();
  queue.synchronize();
  EXPECT_EQ(received, sent);
}

}  // namespace
}  // namespace streampool::test
