#include <gtest/gtest.h>

#include <bit>
#include <cstdint>
#include <utility>

#include "test/virtual_memory/fixture.hpp"

namespace streampool::test {
namespace {

class Misuse : public OnDevice {
 protected:
  /// The largest multiple of the granularity, to which nothing can be added.
  [[nodiscard]] std::size_t huge() const { return 0 - granule; }

  /// A refused mapping must leave all of `range` free.
  static bool is_vacant(const AddressRange& range) {
    return Mapping(range, 0, PhysicalMemory(device(), range.size())).size() == range.size();
  }
};

TEST_P(Misuse, BadSizes) {
  for (const auto& bad : {std::pair{std::size_t{0}, "is 0"},
                          {granule / 2, "granularity"},
                          {granule + 1, "granularity"},
                          {huge(), "overflow"},
                          {SIZE_MAX, "overflow"}}) {
    EXPECT_TRUE(is_invalid(bad.second, [&] { AddressRange(device(), bad.first); }));
    EXPECT_TRUE(is_invalid(bad.second, [&] { PhysicalMemory(device(), bad.first); }));
  }
}

TEST_P(Misuse, BadHints) {
  const auto reserve_at = [&](std::uintptr_t hint) {
    AddressRange(device(), 2 * granule, std::bit_cast<void*>(hint));
  };
  EXPECT_TRUE(is_invalid("granularity", [&] { reserve_at(granule + 256); }));
  EXPECT_TRUE(is_invalid("overflow", [&] { reserve_at(huge()); }));
}

TEST_P(Misuse, MoreMemoryThanTheDeviceHas) {
  EXPECT_THROW(PhysicalMemory(device(), std::size_t{1} << 46), OutOfMemory);
  EXPECT_TRUE(driver_holds(0));
}

TEST_P(Misuse, BadPositions) {
  const AddressRange range(device(), 4 * granule);
  const PhysicalMemory memory(device(), 2 * granule);
  EXPECT_TRUE(is_invalid("granularity", [&] { Mapping(range, granule / 2, memory); }));
  for (const std::size_t position : {3 * granule, 4 * granule, 5 * granule, huge()}) {
    EXPECT_TRUE(is_invalid("outside the address range", [&] { Mapping(range, position, memory); }));
  }
  EXPECT_TRUE(is_vacant(range));
}

TEST_P(Misuse, BadParts) {
  const AddressRange range(device(), 4 * granule);
  const PhysicalMemory memory(device(), 2 * granule);
  const auto map = [&](std::size_t offset, std::size_t size) {
    return [&, offset, size] { Mapping(range, 0, memory, offset, size); };
  };
  EXPECT_TRUE(is_invalid("is 0", map(0, 0)));
  EXPECT_TRUE(is_invalid("granularity", map(0, granule + 1)));
  EXPECT_TRUE(is_invalid("granularity", map(1, granule)));
  EXPECT_TRUE(is_invalid("overflow", map(granule, huge())));
  EXPECT_TRUE(is_invalid("outside the physical memory", map(0, 3 * granule)));
  EXPECT_TRUE(is_invalid("outside the physical memory", map(2 * granule, granule)));
  EXPECT_TRUE(is_invalid("outside the physical memory", map(huge(), 2 * granule)));
  if (!virtual_memory_info(device()).maps_parts) {
    EXPECT_TRUE(is_refused(ErrorCode::unsupported, "only whole", map(0, granule)));
    EXPECT_TRUE(is_refused(ErrorCode::unsupported, "only whole", map(granule, granule)));
  }
  EXPECT_TRUE(is_vacant(range));
}

TEST_P(Misuse, Overlaps) {
  const AddressRange range(device(), 6 * granule);
  const PhysicalMemory memory(device(), 2 * granule);
  const Mapping middle(range, 2 * granule, memory, AccessMode::read);
  for (const std::size_t position : {granule, 2 * granule, 3 * granule}) {
    EXPECT_TRUE(is_invalid("overlap", [&] { Mapping(range, position, memory); }));
  }
  EXPECT_TRUE(is_invalid("overlap", [&] { is_vacant(range); }));

  const Mapping before(range, 0, memory);
  const Mapping after(range, 4 * granule, memory);
  EXPECT_EQ(middle.access(), AccessMode::read);
}

TEST_P(Misuse, AnotherBackendsObjects) {
  const AddressRange range(device(), 2 * kMebibyte);
  const PhysicalMemory foreign(foreign_device(), range.size());
  EXPECT_TRUE(is_invalid("another backend", [&] { Mapping(range, 0, foreign); }));

  Mapping mapping(range, 0, PhysicalMemory(device(), granule));
  EXPECT_TRUE(is_invalid("another backend", [&] { (void)mapping.access(foreign_device()); }));
  EXPECT_TRUE(is_invalid("another backend",
                         [&] { mapping.set_access(AccessMode::read_write, foreign_device()); }));
  EXPECT_TRUE(is_invalid("another backend", [&] { mapping.record_use(Queue(foreign_device())); }));
  EXPECT_EQ(mapping.access(), AccessMode::read_write);
}

TEST_P(Misuse, AModeThatDoesNotExist) {
  const auto bad = static_cast<AccessMode>(7);
  const AddressRange range(device(), granule);
  const PhysicalMemory memory(device(), granule);
  EXPECT_TRUE(is_invalid("access mode", [&] { Mapping(range, 0, memory, bad); }));
  Mapping mapping(range, 0, memory, AccessMode::read);
  EXPECT_TRUE(is_invalid("access mode", [&] { mapping.set_access(bad); }));
  EXPECT_EQ(mapping.access(), AccessMode::read);
}

// NOLINTBEGIN(bugprone-use-after-move, clang-analyzer-cplusplus.Move, performance-move-const-arg)
TEST_P(Misuse, MovedFromObjects) {
  AddressRange range(device(), granule);
  PhysicalMemory memory(device(), granule);
  const AddressRange same_range = std::move(range);
  const PhysicalMemory same_memory = std::move(memory);
  EXPECT_EQ(range, same_range);
  EXPECT_EQ(memory, same_memory);

  Mapping mapping(range, 0, memory);
  const Mapping owner = std::move(mapping);
  EXPECT_EQ(mapping.data(), nullptr);
  EXPECT_TRUE(is_invalid("moved from", [&] { (void)mapping.access(); }));
  EXPECT_TRUE(is_invalid("moved from", [&] { mapping.set_access(AccessMode::none); }));
  EXPECT_TRUE(is_invalid("moved from", [&] { mapping.record_use(Queue(device())); }));
  mapping.unmap();
  EXPECT_EQ(owner.access(), AccessMode::read_write);
}
// NOLINTEND(bugprone-use-after-move, clang-analyzer-cplusplus.Move, performance-move-const-arg)

INSTANTIATE_TEST_SUITE_P(, Misuse, all_backends(), OnDevice::name);

}  // namespace
}  // namespace streampool::test
