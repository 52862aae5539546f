// Ordinary memory, made quick to copy.
#include <algorithm>
#include <chrono>
#include <thread>

#include "test/usm/fixture.hpp"

namespace streampool::test {
namespace {

constexpr std::size_t kSize = kMebibyte;

class Imports : public EveryBackend {
 protected:
  /// Both ways, through all of `memory`.
  void expect_round_trip(Bytes& memory) {
    const Bytes sent = noise(memory.size(), ++seed_);
    const Buffer buffer(memory.size(), a());
    std::ranges::copy(sent, memory.begin());
    a().copy(buffer.data(), memory.data(), memory.size());
    a().synchronize();
    std::ranges::fill(memory, 0);
    a().copy(memory.data(), buffer.data(), memory.size());
    a().synchronize();
    EXPECT_TRUE(!has_bytes() || memory == sent);
  }

 private:
  unsigned seed_ = 0;
};

TEST_P(Imports, MayRepeatNestAndOverlapAndGoInAnyOrder) {
  Bytes memory(8 * kSize);
  std::vector<HostImport> imports;
  for (const auto& [start, size] : {std::pair{kSize + 1, 2 * kSize},
                                    {kSize + 1, 2 * kSize},
                                    {2 * kSize, 100},
                                    {3 * kSize, kSize},
                                    {4 * kSize, kSize - 5},
                                    {kSize / 2, 6 * kSize}}) {
    imports.emplace_back(device(), &memory[start], size);
    expect_round_trip(memory);
  }
  for (const std::size_t index : {0, 5, 3, 1, 4, 2}) {
    imports[index].reset();
    expect_round_trip(memory);
  }
}

TEST_P(Imports, AreReleasedOnlyAfterPendingCopies) {
  Bytes memory = noise(kSize);
  const Buffer buffer(kSize, a());
  const HostImport outer(device(), memory.data(), kSize);
  import_host_memory(device(), memory.data(), kSize / 2);
  a().submit([] { std::this_thread::sleep_for(std::chrono::milliseconds(20)); });
  a().copy(buffer.data(), memory.data(), kSize);
  const Event copied = a().record();
  expect_later(a(), buffer.data(), memory);
  release_host_import(device(), memory.data());
  EXPECT_TRUE(copied.is_finished());
  std::ranges::fill(memory, 0);
}

TEST_P(Imports, AreCopiedWithoutBlocking) {
  Bytes memory(16 * kSize);
  const Buffer buffer(memory.size(), a());
  const HostImport import(device(), memory.data(), memory.size());
  const Stall stall(a());
  a().copy(buffer.data(), memory.data(), memory.size());
  a().copy(memory.data(), buffer.data(), memory.size());
  EXPECT_FALSE(stall.is_over());
}

TEST(ImportsThatWait, HoldUpNoCopyOfOtherMemory) {
  const Device device(Backend::host);
  const Queue stalled(device);
  Bytes memory(4 * kSize);
  const HostImport first(device, memory.data(), kSize);
  Stall stall(stalled);
  const std::jthread widening([&] { HostImport(device, &memory[kSize / 2], kSize); });
  for (int copy = 0; copy < 20; ++copy) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    stalled.copy(&memory[2 * kSize], &memory[3 * kSize], 1);
  }
  EXPECT_FALSE(stall.is_over());
  stall.end();
}

TEST_P(Imports, RefuseUnmatchedReleasesAndTheWrongMemory) {
  Bytes memory(kSize);
  const auto is_unmatched = [&](const void* start) {
    return is_refused(ErrorCode::invalid_pointer, "unmatched release",
                      [&] { release_host_import(device(), start); });
  };
  EXPECT_TRUE(is_unmatched(memory.data()));
  import_host_memory(device(), memory.data(), kSize);
  EXPECT_TRUE(is_unmatched(&memory[1]));
  release_host_import(device(), memory.data());
  EXPECT_TRUE(is_unmatched(memory.data()));

  EXPECT_TRUE(is_invalid("null", [&] { import_host_memory(device(), nullptr, 1); }));
  EXPECT_TRUE(is_invalid("is 0", [&] { import_host_memory(device(), memory.data(), 0); }));
  EXPECT_TRUE(
      is_invalid("overflow", [&] { import_host_memory(device(), memory.data(), SIZE_MAX); }));
  EXPECT_TRUE(is_invalid(
      "overflow", [&] { import_host_memory(device(), reinterpret_cast<void*>(-4096), 16); }));
  if (GetParam() != Backend::host) {
    const Buffer buffer(kSize, a());
    EXPECT_TRUE(is_invalid("wrong kind", [&] { HostImport(device(), buffer.data(), kSize); }));
  }
}

TEST_P(Imports, OfPinnedOrSharedMemoryLeaveItAsItIs) {
  for (const MemoryKind kind : {MemoryKind::host, MemoryKind::shared}) {
    const Buffer buffer(device().default_pool(kind), kSize, a());
    HostImport(device(), buffer.data(), kSize).reset();
    a().memset(buffer.data(), 8, kSize);
    expect_later(a(), buffer.data(), kSize, 8);
  }
}

INSTANTIATE_TEST_SUITE_P(, Imports, every_backend(), OnBackend::name);

}  // namespace
}  // namespace streampool::test
