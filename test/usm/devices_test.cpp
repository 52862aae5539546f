// Two devices of one family, and their sub-devices.
#include "test/usm/fixture.hpp"

namespace streampool::test {
namespace {

constexpr std::size_t kSize = 4 * kMebibyte;

class TwoDevices : public EveryBackend {
 protected:
  void SetUp() override {
    EveryBackend::SetUp();
    if (!IsSkipped() && backend_info(GetParam()).device_count < 2)
      GTEST_SKIP() << "one device only";
  }

  static Device other() { return Device(GetParam(), 1); }

  /// Each has memory, events and a limit of its own.
  static void expect_apart(const Device& one, const Device& another) {
    const Queue here(one);
    const Queue there(another);
    EXPECT_NE(one.default_pool(), another.default_pool());
    EXPECT_NE(one.default_pool(MemoryKind::shared), another.default_pool(MemoryKind::shared));
    EXPECT_EQ(one.default_pool(MemoryKind::host), another.default_pool(MemoryKind::host));

    const Pool ours(one, "limit=4M,max_wait=0,max_pending=none");
    const Pool theirs(another, "limit=4M");
    const std::size_t free_there = another.memory_info().free_bytes;
    const Stall stall(here);
    Buffer buffer(ours, kSize, here);
    EXPECT_EQ(pointer_info(buffer.data()).value().device, one);
    EXPECT_EQ(another.memory_info().free_bytes, free_there);
    EXPECT_NE(Buffer(theirs, kSize, there).data(), nullptr);
    EXPECT_TRUE(is_invalid("another device", [&] { std::ignore = ours.allocate(1, there); }));
    EXPECT_TRUE(is_invalid("another device", [&] { deallocate(buffer.data(), there); }));
    EXPECT_TRUE(is_invalid("another device", [&] { there.memset(buffer.data(), 0, 1); }));

    buffer.reset();
    there.synchronize();
    EXPECT_EQ(ours.trim(), 0U);
    EXPECT_EQ(theirs.trim(), kSize);
    EXPECT_FALSE(stall.is_over());
  }
};

TEST_P(TwoDevices, KeepTheirMemoryEventsAndLimitsApart) { expect_apart(device(), other()); }

TEST_P(TwoDevices, HaveSubDevicesThatDoSoToo) {
  const std::vector<Device> tiles = device().sub_devices();
  EXPECT_EQ(tiles, device().sub_devices());
  ASSERT_EQ(tiles.size(), GetParam() == Backend::cuda ? 0U : 2U);
  if (tiles.empty()) return;
  EXPECT_NE(tiles[0].default_pool(), device().default_pool());
  expect_apart(tiles[0], tiles[1]);
  expect_apart(tiles[1], other().sub_devices().at(1));
}

TEST_P(TwoDevices, HaveSubDevicesThatShareMemoryAndSoPools) {
  for (const Device& tile : device().sub_devices()) {
    const std::vector<Device> engines = tile.sub_devices();
    ASSERT_GE(engines.size(), 2U);
    EXPECT_NE(engines[0], engines[1]);
    EXPECT_EQ(engines[0].native_device(), tile.native_device());
    EXPECT_EQ(engines[0].default_pool(), tile.default_pool());
    EXPECT_EQ(engines[1].default_pool(MemoryKind::shared), tile.default_pool(MemoryKind::shared));

    const Pool pool(engines[0]);
    const Queue first(engines[0]);
    const Queue second(engines[1]);
    const Stall stall(first);
    void* const block = Buffer(pool, kSize, first).data();
    const Buffer unordered(pool, kSize, second);
    EXPECT_FALSE(overlap(unordered.data(), block, kSize));
    second.wait(first);
    EXPECT_EQ(Buffer(pool, kSize, second).data(), block);
  }
}

TEST_P(TwoDevices, ShareAHostPoolInOrder) {
  const Queue there(other());
  const Pool pool(device(), MemoryKind::host, "limit=4M");
  const Stall stall(a());
  for (std::uint8_t round = 0; round < 4; ++round) {
    const Queue& queue = round % 2 == 0 ? a() : there;
    Buffer buffer(pool, kSize, queue);
    queue.memset(buffer.data(), round, kSize);
    expect_later(queue, buffer.data(), kSize, round);
    buffer.reset();
    // After that, it is the pool that makes the other device wait.
    if (round == 0) there.wait(queue);
  }
  EXPECT_EQ(pool.stats().waits, 2U);
  EXPECT_FALSE(stall.is_over());
}

TEST_P(TwoDevices, CopyBetweenEachOtherWithoutPeerAccess) {
  const Queue there(other());
  const Buffer ours(kSize, a());
  const Buffer theirs(kSize, there);
  there.memset(theirs.data(), 3, kSize);
  a().wait(there);
  a().copy(ours.data(), theirs.data(), kSize);
  expect_later(a(), ours.data(), kSize, 3);
  there.wait(a());
}

TEST_P(TwoDevices, ACopyWithoutPeerAccessCanBeDeclared) {
  const Queue there(other());
  const Pool pool(device());
  const Buffer copy(kSize, there);
  void* const block = pool.allocate(kSize, a());
  const Stall stall(there);
  there.copy(copy.data(), block, kSize);
  pool.record_use(block, there);
  pool.deallocate(block, a());
  EXPECT_NE(Buffer(pool, kSize, a()).data(), block);
}

TEST_P(TwoDevices, WithPeerAccessReachAllMemoryPresentAndFuture) {
  const Queue there(other());
  const Pool mapped(device(), "limit=16M");
  const Pool plain(device(), "mapping=off");
  std::vector<Buffer> buffers;
  for (const Pool& pool : {mapped, mapped, plain}) buffers.emplace_back(pool, kSize, a());
  EXPECT_TRUE(is_invalid("no peer access", [&] { other().disable_peer_access(device()); }));
  EXPECT_TRUE(is_invalid("own peer", [&] { device().enable_peer_access(device()); }));
  EXPECT_FALSE(device().can_access_peer(Device(Backend::host)));
  EXPECT_TRUE(is_refused(ErrorCode::unsupported, "cannot have peer access",
                         [&] { device().enable_peer_access(Device(Backend::host)); }));

  ASSERT_TRUE(other().can_access_peer(device()));
  other().enable_peer_access(device());
  other().enable_peer_access(device());
  for (const Pool& pool : {mapped, plain, mapped}) buffers.emplace_back(pool, kSize, a());
  buffers[0].reset();
  buffers[3].reset();
  buffers[0] = Buffer(mapped, 2 * kSize, a());  // Stitched, where the driver can.
  // Level Zero gives a peer no mapped memory, and so its pools have mapped none.
  GrowableBuffer growable;
  if (GetParam() != Backend::level_zero) {
    growable = GrowableBuffer(kSize, a());
    growable.resize(kSize);
  }

  there.wait(a());
  std::uint8_t value = 0;
  const auto use = [&](void* memory, std::size_t size) {
    there.memset(memory, ++value, size);
    expect_later(there, memory, size, value);
  };
  for (const Buffer& buffer : buffers) {
    if (buffer.size() != 0) use(buffer.data(), buffer.size());
  }
  if (growable.size() != 0) use(growable.data(), kSize);
  there.synchronize();

  {
    const Stall stall(there);
    void* const block = buffers[2].data();
    buffers[2].record_use(there);
    buffers[2].reset();
    EXPECT_FALSE(overlap(Buffer(plain, kSize, a()).data(), block, kSize));
  }
  there.synchronize();
  other().disable_peer_access(device());
  EXPECT_TRUE(is_invalid("no access", [&] { there.memset(buffers[1].data(), 0, 1); }));
}

INSTANTIATE_TEST_SUITE_P(, TwoDevices,
                         testing::Values(Backend::sim, Backend::cuda, Backend::level_zero),
                         OnBackend::name);

}  // namespace
}  // namespace streampool::test
