// What only Level Zero has, through the public API.
#include <algorithm>

#include "backends/level_zero/loader.hpp"
#include "test/usm/fixture.hpp"

namespace streampool::test {
namespace {

using level_zero::ze;

constexpr std::size_t kSize = kMebibyte;

class OwnContext : public EveryBackend {
 protected:
  void SetUp() override {
    EveryBackend::SetUp();
    if (IsSkipped()) return;
    std::uint32_t count = 1;
    ze_driver_handle_t driver = nullptr;
    ze().get_drivers(&count, &driver);
    const ze_context_desc_t plain{.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    ze().create_context(driver, &plain, &context);
    native = static_cast<ze_device_handle_t>(device().native_device());
    const ze_command_queue_desc_t out_of_order{.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
                                               .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS};
    ze().create_immediate_list(context, native, &out_of_order, &list);
  }

  // The driver refuses these if the library has left anything in use.
  void TearDown() override {
    EveryBackend::TearDown();
    if (list == nullptr) return;
    ze().destroy_list(list);
    ze().destroy_context(context);
  }

  ze_context_handle_t context = nullptr;
  ze_device_handle_t native = nullptr;
  ze_command_list_handle_t list = nullptr;
};

TEST_P(OwnContext, IsAFamilyOfItsOwn) {
  EXPECT_EQ(Device::wrap(Backend::level_zero, device().native(), native), device());
  const Device wrapped = Device::wrap(Backend::level_zero, context, native);
  const Device second =
      Device::wrap(Backend::level_zero, context, Device(Backend::level_zero, 1).native_device());
  EXPECT_EQ(Device::wrap(Backend::level_zero, context, native), wrapped);
  EXPECT_NE(wrapped, device());
  EXPECT_EQ(wrapped.default_pool(MemoryKind::host), second.default_pool(MemoryKind::host));
  EXPECT_NE(wrapped.default_pool(MemoryKind::host), device().default_pool(MemoryKind::host));
  EXPECT_TRUE(is_invalid("another device or context", [&] { Queue(wrapped).wait(a()); }));
}

TEST_P(OwnContext, KeepsAReusedBlockBehindTheListsEarlierCommands) {
  const Device wrapped = Device::wrap(Backend::level_zero, context, native);
  const Queue queue = Queue::wrap(wrapped, list);
  const Pool pool(wrapped);
  std::vector<Bytes> sent;
  std::vector<Buffer> received;
  for (unsigned round = 0; round < 8; ++round) {
    const Bytes& bytes = sent.emplace_back(noise(kSize, round + 1));
    const Buffer& result =
        received.emplace_back(wrapped.default_pool(MemoryKind::host), kSize, queue);
    const Buffer block(pool, kSize, queue);
    // The program's own commands, which it orders among themselves and no further.
    ze().append_copy(list, block.data(), bytes.data(), kSize, nullptr, 0, nullptr);
    ze().append_barrier(list, nullptr, 0, nullptr);
    ze().append_copy(list, result.data(), block.data(), kSize, nullptr, 0, nullptr);
  }
  queue.synchronize();
  EXPECT_EQ(pool.stats().hits, 7U);
  for (std::size_t round = 0; round < sent.size(); ++round) {
    EXPECT_TRUE(
        std::equal(sent[round].begin(), sent[round].end(), received[round].data<std::uint8_t>()));
  }
}

using LevelZeroMemory = EveryBackend;

// The driver's free does not wait for work, as CUDA's does.
TEST_P(LevelZeroMemory, StaysThroughATrimUntilAPendingCopyHasEnded) {
  constexpr std::size_t kLarge = 64 * kMebibyte;
  for (const char* const knobs : {"", "mapping=off", "pooling=off"}) {
    SCOPED_TRACE(knobs);
    const Pool pool(device(), knobs);
    Buffer block(pool, kLarge, a());
    void* const last = at(block.data(), kLarge - kSize);
    a().memset(last, 5, kSize);
    Stall stall(a());
    expect_later(a(), last, kSize, 5);
    const std::size_t free_while_live = device().memory_info().free_bytes;
    block.reset();
    EXPECT_EQ(pool.trim(), 0U);
    EXPECT_EQ(device().memory_info().free_bytes, free_while_live);
    EXPECT_FALSE(stall.is_over());
    stall.end();
    a().synchronize();
    pool.trim();
    EXPECT_GE(device().memory_info().free_bytes, free_while_live + kLarge);
  }
}

TEST_P(LevelZeroMemory, RunsOutWithoutLosingTheDevice) {
  const std::size_t most = device().memory_info().total_bytes / 100 * 55;
  const Pool pool(device());
  const Buffer held(pool, most, a());
  EXPECT_TRUE(runs_out("out of memory", [&] { Buffer(pool, most, a()).reset(); }));
  const Buffer small(pool, kSize, a());
  a().memset(small.data(), 3, kSize);
  expect_later(a(), small.data(), kSize, 3);
}

TEST_P(LevelZeroMemory, PassesTheCapOnOneAllocationOrNamesIt) {
  constexpr std::size_t kOverCap = 6 * kGibibyte;
  if (device().memory_info().free_bytes < kOverCap) GTEST_SKIP() << "the device is too small";
  for (const char* const knobs : {"", "mapping=off"}) {
    try {
      const Buffer block(Pool(device(), knobs), kOverCap, a());
      a().memset(at(block.data(), kOverCap - kSize), 4, kSize);
      expect_later(a(), at(block.data(), kOverCap - kSize), kSize, 4);
    } catch (const Error& error) {
      EXPECT_NE(std::string_view(error.what()).find("cap of"), std::string_view::npos)
          << error.what();
    }
    finish();
  }
}

INSTANTIATE_TEST_SUITE_P(, LevelZeroMemory, testing::Values(Backend::level_zero), OnBackend::name);
INSTANTIATE_TEST_SUITE_P(, OwnContext, testing::Values(Backend::level_zero), OnBackend::name);

}  // namespace
}  // namespace streampool::test
