#include <algorithm>
#include <bit>
#include <cstddef>
#include <limits>
#include <string>
#include <string_view>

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

TEST_P(DeviceContract, HasTheSameMemoryWhenOpenedAgain) {
  EXPECT_EQ(GetParam().open(0)->memory_id(), backend().memory_id());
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
    Contract::TearDown();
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
  // Level Zero refuses read-only mappings.
  const Access other =
      std::string_view(GetParam().name) == "level_zero" ? Access::kNone : Access::kRead;
  ASSERT_TRUE(pages().set_access(slots(1), other));
  EXPECT_EQ(pages().access(slots(0).address), Access::kReadWrite);
  EXPECT_EQ(pages().access(slots(1).address), other);

  ASSERT_TRUE(pages().set_access(slots(0), Access::kNone));
  EXPECT_EQ(pages().access(slots(0).address), Access::kNone);
  pages().unmap(slots(0, 2));
}

TEST_P(PageContract, OnePageMapsAtTwoAddresses) {
  if (!pages().maps_twice()) {
    GTEST_SKIP() << "the device cannot map a page twice";
  }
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
  if (has_bytes()) {
    store(slots(1).address, 9);
  }
  pages().unmap(slots(0, 2));
  if (pages().maps_parts()) {
    map_writable(slots(2), large, page_size);
    if (has_bytes()) {
      EXPECT_EQ(load(slots(2).address), 9U);
    }
    pages().unmap(slots(2));
  } else {
    EXPECT_THROW(pages().map(slots(2), large, page_size), engine::Failure);
  }
  pages().destroy(large);
}

TEST_P(PageContract, CopiesAndFillsSpanAdjacentMappings) {
  if (backend().commands() == nullptr) {
    GTEST_SKIP() << "the backend has no commands";
  }
  map_writable(slots(0), second);
  map_writable(slots(1), first);
  const Extent seam{slots(1).address - 1024, 2048};  // Clear of its copy, even with 4 KiB pages.
  unsigned seed = 0;
  for (const engine::MemoryKind kind : device().kinds()) {
    SCOPED_TRACE(name_of(kind));
    const Extent plain = device().allocate(kind, seam.size);
    device().write(seam.address, noise(seam.size, ++seed));
    commands().copy(device().queue(), plain.address, seam.address, seam.size);
    EXPECT_TRUE(device().holds(plain.address, noise(seam.size, seed)));
    device().write(plain.address, noise(seam.size, ++seed));
    commands().copy(device().queue(), seam.address, plain.address, seam.size);
    EXPECT_TRUE(device().holds(seam.address, noise(seam.size, seed)));
  }

  Bytes expected = noise(seam.size, seed);
  const std::byte filler{7};
  commands().fill(device().queue(), {seam.address + 1000, 100}, {&filler, 1});
  std::fill_n(expected.begin() + 1000, 100, filler);
  commands().copy(device().queue(), base, seam.address, seam.size);
  EXPECT_TRUE(device().holds(base, expected));
  pages().unmap(slots(0, 2));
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
