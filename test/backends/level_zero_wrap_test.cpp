#include <array>
#include <bit>
#include <chrono>
#include <span>
#include <thread>

#include "test/backends/level_zero_fixture.hpp"
#include "test/backends/level_zero_quirks.hpp"
#include "test/level_zero/newer_api.hpp"
#include "test/support/fails_with.hpp"
#include "test/support/gate.hpp"

namespace streampool::test {
namespace {

const level_zero::Loader& api() { return level_zero::ze(); }

ze_command_list_handle_t to_list(QueueHandle queue) {
  return std::bit_cast<ze_command_list_handle_t>(queue);
}

/// `value` must last until the fill has run.
void append_fill(QueueHandle queue, Extent memory, const std::uint8_t& value) {
  api().append_fill(to_list(queue), level_zero::to_pointer(memory.address), &value, 1, memory.size,
                    nullptr, 0, nullptr);
}

/// Wraps a context of the test's own, with a sub-device.
class Wrapped : public LevelZero {
 protected:
  void SetUp() override {
    LevelZero::SetUp();
    device = native_device(*backend->open_sub_device(1));
    const ze_context_desc_t wanted{.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    api().create_context(driver(), &wanted, &context);
    backend = level_zero::wrap(context, device);
  }

  void TearDown() override {
    backend.reset();
    if (list != nullptr) api().destroy_list(list);
    api().destroy_context(context);
    LevelZero::TearDown();
  }

  /// False if the loader refuses the flags.
  bool create_list(ze_command_queue_flags_t flags, ze_device_handle_t on) {
    const ze_command_queue_desc_t wanted{.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
                                         .flags = flags,
                                         .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS};
    api().create_immediate_list.attempt(context, on, &wanted, &list);
    queue = std::bit_cast<QueueHandle>(list);
    return list != nullptr;
  }

  void expect_the_owners_work_in_order_with_ours() {
    static constexpr std::array<std::uint8_t, 4> kValues{1, 2, 3, 4};
    queues().check_queue(queue);
    queues().borrow_queue(queue);
    EXPECT_TRUE(queues().needs_event_at_free(queue));
    const Extent block = allocate(kMiB);
    std::array<std::uint8_t, 2> seen{};
    const auto look = [&](std::size_t step) {
      commands().copy(queue, reinterpret_cast<Address>(&seen.at(step)), block.address, 1);
    };
    Gate gate;
    queues().submit(queue, gate.task());
    append_fill(queue, block, kValues[0]);
    look(0);
    append_fill(queue, block, kValues[1]);
    queues().submit_native(queue, [&] { append_fill(queue, block, kValues[2]); });
    look(1);
    commands().fill(queue, block, std::as_bytes(std::span(kValues).first(1)));
    append_fill(queue, block, kValues[3]);
    queues().return_queue(queue);

    const EventHandle all = queues().record_all(EventHandle::kNone);
    EXPECT_FALSE(queues().is_finished(all));
    gate.open();
    queues().await(all);
    queues().destroy_event(all);
    EXPECT_EQ(seen[0], 1);
    EXPECT_EQ(seen[1], 3);
    EXPECT_EQ(load(*backend, block.address), 4);
    memory().deallocate(block);
  }

  static bool loader_has_list_queries() {
    return api().find<ze_result_t()>("zeCommandListIsImmediate").exists();
  }

  ze_context_handle_t context = nullptr;
  ze_device_handle_t device = nullptr;
  ze_command_list_handle_t list = nullptr;
};

using WrappedOnNewDriver = Wrapped;

TEST_F(Wrapped, TheFamilyIsTheContext) {
  const auto ours = level_zero::open(0);
  EXPECT_EQ(backend->native_context(), context);
  EXPECT_EQ(backend->native_device(), device);
  EXPECT_EQ(backend->ordinal(), 0);
  EXPECT_NE(backend->family(), ours->family());
  EXPECT_EQ(level_zero::wrap(context, ours->native_device())->family(), backend->family());
  EXPECT_EQ(level_zero::wrap(ours->native_context(), device)->family(), ours->family());
}

TEST_F(Wrapped, BadHandlesAreNamed) {
  const auto refuses = [](const char* text, void* some_context, void* some_device) {
    return fails_with(Cause::kInvalidArgument, text,
                      [&] { level_zero::wrap(some_context, some_device); });
  };
  EXPECT_TRUE(refuses("context is null", nullptr, device));
  EXPECT_TRUE(refuses("device is null", context, nullptr));
  EXPECT_TRUE(refuses("is not a device", context, context));
  EXPECT_TRUE(fails_with(Cause::kInvalidArgument, "null", [&] { queues().check_queue({}); }));
}

TEST_F(Wrapped, ClosingLeavesTheContextIdle) {
  bool has_run = false;
  queue = queues().create_queue();
  queues().submit(queue, [&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    has_run = true;
  });
  backend.reset();
  EXPECT_TRUE(has_run);
  EXPECT_EQ(counts().pending_commands, 0U);
}

TEST_F(Wrapped, AListOutOfOrderIsFenced) {
  ASSERT_TRUE(create_list(0, device));
  expect_the_owners_work_in_order_with_ours();
}

TEST_F(WrappedOnNewDriver, AListInOrderStaysSo) {
  if (!create_list(ze::kInOrderQueue, device)) GTEST_SKIP() << "the loader refuses in-order lists";
  expect_the_owners_work_in_order_with_ours();
}

TEST_F(Wrapped, AListThatIsBorrowedAnewHasANewId) {
  ASSERT_TRUE(create_list(0, device));
  queues().borrow_queue(queue);
  const std::uint64_t first = queues().identify(queue).value();
  EXPECT_EQ(queues().identify(queue), first);
  queues().return_queue(queue);
  queues().borrow_queue(queue);
  EXPECT_NE(queues().identify(queue).value(), first);
}

TEST_F(Wrapped, AnotherDevicesQueueIsRefused) {
  const auto other = level_zero::wrap(context, level_zero::open(1)->native_device());
  const QueueHandle theirs = other->queues().create_queue();
  EXPECT_TRUE(
      fails_with(Cause::kInvalidArgument, "another device", [&] { queues().check_queue(theirs); }));
}

TEST_F(WrappedOnNewDriver, ListsOfOtherDevicesAndContextsAreRefused) {
  if (!loader_has_list_queries()) GTEST_SKIP() << "the loader cannot ask about lists";
  const auto other = level_zero::open(1);
  ASSERT_TRUE(create_list(0, native_device(*other)));
  EXPECT_TRUE(
      fails_with(Cause::kInvalidArgument, "another device", [&] { queues().check_queue(queue); }));
  EXPECT_TRUE(fails_with(Cause::kInvalidArgument, "another context",
                         [&] { other->queues().check_queue(queue); }));
}

TEST_F(WrappedOnNewDriver, ARegularListIsRefused) {
  const ze_command_list_desc_t wanted{.stype = ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC};
  STREAMPOOL_ZE_FUNCTION(zeCommandListCreate)(context, device, &wanted, &list);
  quirks.regular_list = list;
  EXPECT_TRUE(fails_with(Cause::kUnsupported, "replay",
                         [&] { queues().check_queue(std::bit_cast<QueueHandle>(list)); }));
  quirks.regular_list = nullptr;
}

}  // namespace
}  // namespace streampool::test
