#include <algorithm>
#include <bit>
#include <cstddef>

#include "test/backends/contract.hpp"

namespace streampool::test {
namespace {

using engine::Address;
using engine::Extent;
using engine::MemoryKind;

/// Gives each test three adjacent parts of ordinary memory, and device memory as large as all.
class ImportContract : public ContractWithCommands {
 protected:
  void SetUp() override {
    ContractWithCommands::SetUp();
    if (IsSkipped()) return;
    if (backend().imports() == nullptr) GTEST_SKIP() << "the driver cannot import";
    ASSERT_TRUE(std::has_single_bit(imports().granularity()));
    part_size = std::max(imports().granularity(), 64 * engine::kKiB);
    ordinary_ = noise(4 * part_size, 1);
    on_device = device().allocate(MemoryKind::kDevice, 3 * part_size);
  }

  engine::ImportProvider& imports() { return *backend().imports(); }

  Extent parts(std::size_t index, std::size_t count = 1) {
    const Address first = engine::round_up(extent_of(ordinary_).address, part_size);
    return {first + index * part_size, count * part_size};
  }

  void expect_copies_both_ways(Extent range) {
    const Bytes sent = noise(range.size, ++seed_);
    if (has_bytes()) std::ranges::copy(sent, on_host(range).begin());
    commands().copy(device().queue(), on_device.address, range.address, range.size);
    EXPECT_TRUE(device().holds(on_device.address, sent));

    const Bytes returned = noise(range.size, ++seed_);
    device().write(on_device.address, returned);
    commands().copy(device().queue(), range.address, on_device.address, range.size);
    device().synchronize();
    EXPECT_TRUE(!has_bytes() || are_equal(on_host(range), returned));
  }

  std::size_t part_size = 0;
  Extent on_device;

 private:
  Bytes ordinary_;
  unsigned seed_ = 1;
};

TEST_P(ImportContract, ARangeKeepsItsBytesThroughImportAndRelease) {
  const Bytes before(on_host(parts(0)).begin(), on_host(parts(0)).end());
  ASSERT_TRUE(imports().import_range(parts(0)));
  EXPECT_TRUE(are_equal(on_host(parts(0)), before));
  imports().release_range(parts(0));
  EXPECT_TRUE(are_equal(on_host(parts(0)), before));
}

TEST_P(ImportContract, ARangeCanBeCopiedWhileImportedAndAfterwardsAndImportedAgain) {
  for (const Extent range : {parts(0, 2), parts(1, 2)}) {
    ASSERT_TRUE(imports().import_range(range));
    expect_copies_both_ways(range);
    expect_copies_both_ways({range.address + 5, 1000});
    imports().release_range(range);
    expect_copies_both_ways(range);
  }
}

TEST_P(ImportContract, AdjacentRangesAreReleasedOneByOne) {
  ASSERT_TRUE(imports().import_range(parts(0)));
  EXPECT_TRUE(imports().import_range(parts(1)));
  imports().release_range(parts(0));
  expect_copies_both_ways(parts(1));
  imports().release_range(parts(1));
}

TEST_P(ImportContract, ACopyOfAnImportedRangeDoesNotHoldTheHost) {
  ASSERT_TRUE(imports().import_range(parts(0, 2)));
  const Bytes sent = noise(part_size, 0);
  Gate gate;
  stall(device().queue(), gate);
  commands().copy(device().queue(), on_device.address, parts(0).address, part_size);
  commands().copy(device().queue(), parts(1).address, on_device.address, part_size);
  EXPECT_FALSE(*passed_gate);
  std::ranges::copy(sent, on_host(parts(0)).begin());
  gate.open();
  device().synchronize();
  EXPECT_TRUE(!has_bytes() || are_equal(on_host(parts(1)), sent));
  imports().release_range(parts(0, 2));
}

TEST_P(ImportContract, HostMemoryIsKnownAlready) {
  if (backend().memory_of(MemoryKind::kHost) == nullptr) {
    GTEST_SKIP() << "the device has no host memory";
  }
  const Extent pinned = device().allocate(MemoryKind::kHost, 2 * part_size);
  const Extent range{engine::round_up(pinned.address, part_size), part_size};
  if (imports().import_range(range)) {
    // Only a device that works on ordinary memory may be unable to tell the two apart.
    EXPECT_TRUE(backend().capabilities(engine::Reach::kSystem).access);
    imports().release_range(range);
  }
  expect_copies_both_ways(range);
}

INSTANTIATE_TEST_SUITE_P(All, ImportContract, testing::ValuesIn(all_backends()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace streampool::test
