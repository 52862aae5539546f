// The public API on a driver that runs no command. Every wait returns at once, and no query of an
// event says that it is done. So these cases show that the driver accepts the calls, and no more.
#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <tuple>
#include <vector>

#include "backends/level_zero/loader.hpp"
#include "streampool/streampool.hpp"
#include "test/support/refusals.hpp"

namespace streampool::test {
namespace {

using level_zero::ze;

constexpr std::size_t kKiB = 1024;
constexpr std::size_t kMiB = 1024 * kKiB;
constexpr std::array kKinds{MemoryKind::device, MemoryKind::host, MemoryKind::write_combined,
                            MemoryKind::shared, MemoryKind::read_only_shared};

class OneQueue : public testing::Test {
 protected:
  void TearDown() override { queue.synchronize(); }

  /// What the driver says of the address.
  static std::tuple<ze_memory_type_t, void*> type_and_device(const Device& in, const void* memory) {
    ze_memory_allocation_properties_t found{.stype =
                                                ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES};
    ze_device_handle_t owner = nullptr;
    ze().get_allocation(static_cast<ze_context_handle_t>(in.native()), memory, &found, &owner);
    return {found.type, owner};
  }

  const Device device{Backend::level_zero};
  const Queue queue{device};
};

using Memory = OneQueue;
using Commands = OneQueue;
using Peers = OneQueue;
using Tiles = OneQueue;

TEST_F(Memory, OfEachKindComesFromItsDefaultPool) {
  constexpr std::array kTypes{ZE_MEMORY_TYPE_DEVICE, ZE_MEMORY_TYPE_HOST, ZE_MEMORY_TYPE_HOST,
                              ZE_MEMORY_TYPE_SHARED, ZE_MEMORY_TYPE_SHARED};
  for (std::size_t index = 0; index < kKinds.size(); ++index) {
    const Buffer block(device.default_pool(kKinds.at(index)), kKiB, queue);
    EXPECT_EQ(std::get<0>(type_and_device(device, block.data())), kTypes.at(index));
  }
}

TEST_F(Memory, IsReusedAndGoesBackOnATrim) {
  const Pool pool(device);
  void* const first = Buffer(pool, 4 * kMiB, queue).data();
  EXPECT_EQ(Buffer(pool, 4 * kMiB, queue).data(), first);
  queue.synchronize();
  EXPECT_GE(pool.trim(), 4 * kMiB);
  EXPECT_EQ(std::get<0>(type_and_device(device, first)), ZE_MEMORY_TYPE_UNKNOWN);
}

TEST_F(Memory, CannotBeMapped) {
  EXPECT_FALSE(virtual_memory_info(device).supported);
  EXPECT_TRUE(
      is_refused(ErrorCode::unsupported, "cannot map", [&] { Pool(device, "mapping=on"); }));
  EXPECT_TRUE(is_refused(ErrorCode::unsupported, "virtual memory",
                         [&] { AddressRange(device, 2 * kMiB); }));
}

TEST_F(Memory, PassesTheCapOnOneAllocationButNotTheDevicesSize) {
  const Pool pool(device);
  void* const block = pool.allocate_sync(4098 * kMiB);
  EXPECT_EQ(std::get<0>(type_and_device(device, static_cast<char*>(block) + 4097 * kMiB)),
            ZE_MEMORY_TYPE_DEVICE);
  EXPECT_TRUE(runs_out("out of memory", [&] {
    std::ignore = pool.allocate_sync(device.memory_info().total_bytes - 4096 * kMiB);
  }));
  pool.deallocate_sync(block);
}

TEST_F(Memory, IsImportedAndReleased) {
  std::uint32_t count = 1;
  ze_driver_handle_t driver = nullptr;
  ze().get_drivers(&count, &driver);
  void* address = nullptr;
  ze().get_extension_function(driver, "zexDriverGetHostPointerBaseAddress", &address);
  const level_zero::Function<ze_result_t(void*, void*, void**)> get_base("", address);
  void* own_handle = nullptr;
  ze().translate_handle(ZEL_HANDLE_DRIVER, driver, &own_handle);

  std::vector<char> bytes(64 * kKiB);
  void* base = nullptr;
  {
    const HostImport imported(device, bytes.data(), bytes.size());
    EXPECT_TRUE(get_base.is_granted(own_handle, &bytes[32 * kKiB], &base));
  }
  EXPECT_FALSE(get_base.is_granted(own_handle, &bytes[32 * kKiB], &base));
}

TEST_F(Memory, ServesAProgramsOwnContextAndList) {
  std::uint32_t count = 1;
  ze_driver_handle_t driver = nullptr;
  ze().get_drivers(&count, &driver);
  const ze_context_desc_t plain{.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC};
  ze_context_handle_t context = nullptr;
  ze().create_context(driver, &plain, &context);
  const ze_command_queue_desc_t immediate{.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
                                          .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS};
  ze_command_list_handle_t list = nullptr;
  ze().create_immediate_list(context, static_cast<ze_device_handle_t>(device.native_device()),
                             &immediate, &list);
  {
    const Device wrapped = Device::wrap(Backend::level_zero, context, device.native_device());
    const Queue own = Queue::wrap(wrapped, list);
    const Pool pool(wrapped);
    void* const first = Buffer(pool, kMiB, own).data();
    EXPECT_EQ(Buffer(pool, kMiB, own).data(), first);
    own.synchronize();
  }
  ze().destroy_list(list);
  ze().destroy_context(context);
}

TEST_F(Commands, OfEverySortAreAccepted) {
  constexpr std::size_t kSize = 8 * kKiB;
  std::vector<char> pageable(kSize);
  const Queue other(device);
  const Buffer on_device(kSize, queue);
  for (const std::size_t pattern : {1, 2, 4, 16, 4096}) {
    pageable.at(pattern - 1) = 1;
    EXPECT_NO_THROW(queue.fill(on_device.data(), pageable.data(), pattern, kSize));
  }
  for (const MemoryKind kind : kKinds) {
    const Buffer block(device.default_pool(kind), kSize, queue);
    EXPECT_NO_THROW(queue.copy(block.data(), pageable.data(), kSize));
    EXPECT_NO_THROW(queue.copy(on_device.data(), block.data(), kSize));
  }
  const Buffer shared(device.default_pool(MemoryKind::shared), kSize, queue);
  EXPECT_NO_THROW(queue.advise(shared.data(), kSize, Advice::read_mostly));
  EXPECT_NO_THROW(queue.prefetch(shared.data(), kSize));

  // Behind a wait, these are copies of a region.
  other.wait(queue);
  for (const std::size_t size : {std::size_t{1}, kSize - 1, kSize}) {
    EXPECT_NO_THROW(other.copy(on_device.data(), pageable.data(), size));
    EXPECT_NO_THROW(other.copy(pageable.data(), on_device.data(), size));
  }
  other.synchronize();
}

TEST_F(Peers, CopyWithoutAccessAndGetItForPresentAndFutureBlocks) {
  const Device peer(Backend::level_zero, 1);
  const Queue there(peer);
  const Buffer theirs(kKiB, there);
  const Buffer present(kKiB, queue);
  EXPECT_NO_THROW(there.copy(theirs.data(), present.data(), kKiB));
  EXPECT_NO_THROW(peer.enable_peer_access(device));
  const Pool later(device);
  void* const future = later.allocate_sync(kKiB);
  EXPECT_EQ(type_and_device(device, future),
            std::tuple(ZE_MEMORY_TYPE_DEVICE, device.native_device()));
  there.synchronize();
  later.deallocate_sync(future);
  peer.disable_peer_access(device);
}

TEST_F(Tiles, HaveMemoryOfTheirOwn) {
  const std::vector<Device> tiles = device.sub_devices();
  ASSERT_EQ(tiles.size(), 2U);
  for (const Device& tile : tiles) {
    const Queue on_tile(tile);
    Buffer block(kMiB, on_tile);
    EXPECT_EQ(type_and_device(tile, block.data()),
              std::tuple(ZE_MEMORY_TYPE_DEVICE, tile.native_device()));
    EXPECT_EQ(2 * tile.memory_info().total_bytes, device.memory_info().total_bytes);
    block.reset();
    on_tile.synchronize();
  }
}

}  // namespace
}  // namespace streampool::test
