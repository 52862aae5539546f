#include "test/backends/level_zero_quirks.hpp"

#include <bit>
#include <cstdlib>

#include "test/backends/level_zero_fixture.hpp"
#include "test/support/fails_with.hpp"
#include "test/support/gate.hpp"

namespace streampool::test {
namespace {

using engine::Access;
using engine::PageHandle;

class Quirky : public LevelZero {
 protected:
  void TearDown() override {
    quirks.capturing_list = nullptr;
    quirks.has_growing_pages = false;
    quirks.ignores_map_offset = false;
    LevelZero::TearDown();
  }

  static void begin_capture(QueueHandle queue) {
    void* own = nullptr;
    level_zero::ze().translate_handle(ZEL_HANDLE_COMMAND_LIST, std::bit_cast<void*>(queue), &own);
    quirks.capturing_list = own;
  }
};

using QuirkyMapped = Quirky;
using QuirkyOnIdealDriver = Quirky;

TEST_F(Quirky, ACapturingListIsRefusedAndGetsNothing) {
  const Extent block = allocate(kMiB);
  const QueueHandle other = queues().create_queue();
  const EventHandle event = queues().record(other, EventHandle::kNone);
  queues().destroy_queue(other);
  queues().await(event);
  Gate gate;
  queues().submit(queue, gate.task());

  begin_capture(queue);
  const auto refused = [](auto call) { return fails_with(Cause::kUnsupported, "capturing", call); };
  EXPECT_FALSE(queues().identify(queue));
  EXPECT_TRUE(refused([&] { queues().check_queue(queue); }));
  EXPECT_TRUE(refused([&] { queues().record(queue, event); }));
  EXPECT_TRUE(refused([&] { queues().record_all(event); }));
  EXPECT_TRUE(refused([&] { queues().wait(queue, event); }));
  EXPECT_TRUE(refused([&] { queues().submit(queue, [] { ADD_FAILURE(); }); }));
  EXPECT_TRUE(refused([&] { commands().copy(queue, block.address, block.address + 8, 8); }));
  EXPECT_TRUE(queues().is_finished(event));

  // The work from before the capture still counts.
  queues().destroy_queue(queue);
  const EventHandle all = queues().record_all(event);
  EXPECT_FALSE(queues().is_finished(all));
  gate.open();
  queues().await(all);
  queues().destroy_event(all);
  memory().deallocate(block);
}

TEST_F(QuirkyMapped, OneGranularityServesPageSizesThatKeepGrowing) {
  quirks.has_growing_pages = true;
  backend = level_zero::open(0);
  EXPECT_EQ(pages().granularity(), 2 * kMiB);
  const Extent range{pages().reserve(14 * kMiB, 2 * kMiB, 0).value(), 14 * kMiB};
  const Extent where{range.address + 2 * kMiB, 10 * kMiB};
  const PageHandle page = pages().create(where.size).value();
  ASSERT_TRUE(pages().map(where, page, 0));
  ASSERT_TRUE(pages().set_access(where, Access::kReadWrite));
  store(*backend, where, 1);
  EXPECT_EQ(load(*backend, where.end() - 1), 1);
  pages().unmap(where);
  pages().destroy(page);
  pages().unreserve(range);
}

TEST_F(QuirkyMapped, ADriverThatIgnoresTheOffsetMapsNoPartsAndIsNotAskedToMapTwice) {
  EXPECT_TRUE(level_zero::open(0)->pages()->maps_parts());
  quirks.ignores_map_offset = true;
  EXPECT_FALSE(pages().maps_parts());
  EXPECT_FALSE(pages().maps_twice());
  const Extent range{pages().reserve(2 * kMiB, 2 * kMiB, 0).value(), 2 * kMiB};
  const PageHandle page = pages().create(4 * kMiB).value();
  EXPECT_TRUE(
      fails_with(Cause::kUnsupported, "whole", [&] { pages().map(range, page, 2 * kMiB); }));
  pages().destroy(page);
  pages().unreserve(range);
}

TEST_F(Quirky, SynchronizingLetsTheDriverReuseItsFillPatterns) {
  const int before = quirks.list_synchronizations;
  queues().synchronize(queue);
  EXPECT_EQ(quirks.list_synchronizations, before + 1);
}

TEST_F(QuirkyOnIdealDriver, ADriverThatForgetsAMappingIsNotAskedToUndoIt) {
  // In a process of its own, since the pages stay for good.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto probe = [&] {
    quirks.forgets_first_mapping = true;
    std::_Exit(!pages().maps_twice() && counts().mappings == 2 ? 0 : 1);
  };
  EXPECT_EXIT(probe(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace streampool::test
