#include <bit>
#include <cstddef>
#include <limits>
#include <string>

#include "test/backends/contract.hpp"
#include "test/support/fails_with.hpp"

namespace streampool::test {
namespace {

using engine::Access;
using engine::Address;
using engine::Extent;
using engine::kMiB;
using engine::PageHandle;
using Cause = engine::Failure::Cause;

constexpr std::size_t kLargestSize =
    engine::round_down(std::numeric_limits<std::size_t>::max(), 2 * kMiB);
constexpr std::size_t kWord = sizeof(std::uint64_t);

using DeviceContract = Contract;

TEST_P(DeviceContract, DescribesItself) {
  EXPECT_FALSE(GetParam().probe().detail.empty());
  EXPECT_FALSE(backend().name().empty());
  EXPECT_EQ(backend().ordinal(), 0);
  EXPECT_TRUE(backend().pages() != nullptr || !backend().prefers_mapping());
}

TEST_P(DeviceContract, RejectsOrdinalsOutOfRange) {
  for (const int ordinal : {-1, GetParam().probe().device_count}) {
    EXPECT_TRUE(fails_with(Cause::kInvalidArgument, std::to_string(ordinal),
                           [&] { GetParam().open(ordinal); }));
  }
}

TEST_P(DeviceContract, ReportsItsMemory) {
  const engine::MemoryInfo info = backend().memory().info();
  EXPECT_GT(info.free_bytes, 0U);
  EXPECT_LE(info.free_bytes, info.total_bytes);
}

TEST_P(DeviceContract, SlabsAreAlignedAndApart) {
  engine::MemoryProvider& memory = backend().memory();
  const Extent first{memory.allocate(2 * kMiB).value(), 2 * kMiB};
  const Extent second{memory.allocate(6 * kMiB).value(), 6 * kMiB};
  EXPECT_EQ(first.address % engine::kMinAlignment, 0U);
  EXPECT_EQ(second.address % engine::kMinAlignment, 0U);
  EXPECT_TRUE(first.end() <= second.address || second.end() <= first.address);
  if (has_bytes()) {
    store(first.address, 1);
    store(second.end() - kWord, 2);
    EXPECT_EQ(load(first.address), 1U);
    EXPECT_EQ(load(second.end() - kWord), 2U);
  }
  memory.deallocate(first);
  memory.deallocate(second);
}

TEST_P(DeviceContract, AbsurdSlabsAreRefusedHarmlessly) {
  engine::MemoryProvider& memory = backend().memory();
  EXPECT_FALSE(memory.allocate(engine::kMaxRequest));
  EXPECT_FALSE(memory.allocate(kLargestSize));
  memory.deallocate({memory.allocate(2 * kMiB).value(), 2 * kMiB});
}

/// Gives each test an empty reservation of four pages' size, and two pages.
class PageContract : public Contract {
 protected:
  void SetUp() override {
    Contract::SetUp();
    if (IsSkipped()) {
      return;
    }
    if (backend().pages() == nullptr) {
      GTEST_SKIP() << "the device cannot map";
    }
    page_size = pages().recommended_granularity();
    base = pages().reserve(4 * page_size, page_size, 0).value();
    first = pages().create(page_size).value();
    second = pages().create(page_size).value();
  }

  void TearDown() override {
    if (base != 0) {
      pages().destroy(first);
      pages().destroy(second);
      pages().unreserve(slots(0, 4));
    }
  }

  engine::PageProvider& pages() { return *backend().pages(); }

  [[nodiscard]] Extent slots(std::size_t index, std::size_t count = 1) const {
    return {base + index * page_size, count * page_size};
  }

  void map_writable(Extent where, PageHandle page, std::size_t offset = 0) {
    EXPECT_TRUE(pages().map(where, page, offset));
    EXPECT_TRUE(pages().set_access(where, Access::kReadWrite));
  }

  std::size_t page_size = 0;
  Address base = 0;
  PageHandle first{};
  PageHandle second{};
};

TEST_P(PageContract, GranularityIsAPowerOfTwoThatDividesTheRecommendedOne) {
  EXPECT_TRUE(std::has_single_bit(pages().granularity()));
  EXPECT_EQ(pages().recommended_granularity() % pages().granularity(), 0U);
}

TEST_P(PageContract, ReservationsAreAlignedAndMayExceedTheMemory) {
  constexpr std::size_t kAlignment = 64 * kMiB;
  const std::size_t size = engine::round_up(2 * backend().memory().info().total_bytes, page_size);
  const Extent large{pages().reserve(size, kAlignment, 0).value(), size};
  EXPECT_EQ(large.address % kAlignment, 0U);
  pages().unreserve(large);
}

TEST_P(PageContract, AHintAtTakenAddressesIsOnlyAWish) {
  const Extent other{pages().reserve(page_size, page_size, base).value(), page_size};
  EXPECT_TRUE(other.end() <= base || other.address >= slots(0, 4).end());
  pages().unreserve(other);
}

TEST_P(PageContract, AbsurdSizesAreRefused) {
  EXPECT_FALSE(pages().reserve(kLargestSize, page_size, 0));
  EXPECT_FALSE(pages().create(kLargestSize));
  EXPECT_FALSE(
      pages().create(engine::round_up(2 * backend().memory().info().total_bytes, page_size)));
}

TEST_P(PageContract, AccessStartsAsNoneAndIsSetForEachMapping) {
  ASSERT_TRUE(pages().map(slots(0), first, 0));
  ASSERT_TRUE(pages().map(slots(1), second, 0));
  EXPECT_EQ(pages().access(slots(0).address), Access::kNone);

  ASSERT_TRUE(pages().set_access(slots(0, 2), Access::kReadWrite));
  ASSERT_TRUE(pages().set_access(slots(1), Access::kRead));
  EXPECT_EQ(pages().access(slots(0).address), Access::kReadWrite);
  EXPECT_EQ(pages().access(slots(1).address), Access::kRead);

  ASSERT_TRUE(pages().set_access(slots(0), Access::kNone));
  EXPECT_EQ(pages().access(slots(0).address), Access::kNone);
  pages().unmap(slots(0, 2));
}

TEST_P(PageContract, OnePageMapsAtTwoAddresses) {
  map_writable(slots(0), first);
  map_writable(slots(1), second);
  map_writable(slots(3), first);
  if (has_bytes()) {
    store(slots(0).end() - kWord, 7);
    store(slots(1).end() - kWord, 8);
    EXPECT_EQ(load(slots(3).end() - kWord), 7U);
  }
  pages().unmap(slots(0, 2));
  EXPECT_EQ(pages().access(slots(3).address), Access::kReadWrite);
  pages().unmap(slots(3));
}

TEST_P(PageContract, UnmappingASpanFreesItsAddressesAndKeepsThePages) {
  map_writable(slots(0), first);
  map_writable(slots(1), second);
  if (has_bytes()) {
    store(slots(0).address, 1);
    store(slots(1).address, 2);
  }
  pages().unmap(slots(0, 2));

  map_writable(slots(0), second);
  map_writable(slots(1), first);
  if (has_bytes()) {
    EXPECT_EQ(load(slots(0).address), 2U);
    EXPECT_EQ(load(slots(1).address), 1U);
  }
  pages().unmap(slots(0));
  pages().unmap(slots(1));
}

TEST_P(PageContract, MapsPartOfAPageOnlyIfItSaysSo) {
  const PageHandle large = pages().create(2 * page_size).value();
  map_writable(slots(0, 2), large);
  if (pages().maps_parts()) {
    map_writable(slots(2), large, page_size);
    if (has_bytes()) {
      store(slots(1).address, 9);
      EXPECT_EQ(load(slots(2).address), 9U);
    }
    pages().unmap(slots(2));
  } else {
    EXPECT_THROW(pages().map(slots(2), large, page_size), engine::Failure);
  }
  pages().unmap(slots(0, 2));
  pages().destroy(large);
}

TEST_P(PageContract, RefusesToMapOverAMappingOrToUnmapAGap) {
  map_writable(slots(0), first);
  EXPECT_THROW(pages().map(slots(0), second, 0), engine::Failure);
  EXPECT_THROW(pages().unmap(slots(0, 2)), engine::Failure);
  EXPECT_EQ(pages().access(base), Access::kReadWrite);
  pages().unmap(slots(0));
}

INSTANTIATE_TEST_SUITE_P(All, DeviceContract, testing::ValuesIn(all_backends()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(All, PageContract, testing::ValuesIn(all_backends()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace streampool::test
