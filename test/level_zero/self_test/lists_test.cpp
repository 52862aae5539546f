#include <cstring>
#include <string>
#include <thread>
#include <utility>

#include "test/level_zero/newer_api.hpp"
#include "test/level_zero/self_test/fixture.hpp"

namespace streampool::test::ze {
namespace {

class Lists : public Driver {};
class Events : public Driver {};

TEST_F(Lists, UnorderedCommandsRunNewestFirst) {
  char* byte = allocate_resident(1);
  ze_event_handle_t gate = stall();
  for (const char value : {'a', 'b', 'c'}) ok(fill(byte, value));
  finish(gate);
  EXPECT_EQ(*byte, 'a');
}

TEST_F(Lists, ABarrierOrdersCommands) {
  char* byte = allocate_resident(1);
  ze_event_handle_t gate = stall();
  ok(fill(byte, 'a'));
  ok(zeCommandListAppendBarrier(list, nullptr, 0, nullptr));
  ok(fill(byte, 'b'));
  finish(gate);
  EXPECT_EQ(*byte, 'b');
}

TEST_F(Lists, AnEventOrdersCommandsAcrossDevices) {
  char* byte = allocate_resident(1);
  ok(zeContextMakeMemoryResident(context, devices[1], byte, 1));
  char copy = 0;
  ze_event_handle_t filled = make_event();
  ze_event_handle_t copied = make_event();
  ok(zeCommandListAppendMemoryCopy(make_list(devices[1]), &copy, byte, 1, copied, 1, &filled));
  expect(zeEventHostSynchronize(copied, 5'000'000), ZE_RESULT_NOT_READY);
  ok(zeCommandListAppendMemoryFill(list, byte, "a", 1, 1, filled, 0, nullptr));
  ok(zeEventHostSynchronize(copied, kPatience));
  EXPECT_EQ(copy, 'a');
}

TEST_F(Lists, OnlyABarrierWithoutEventsWaitsForEarlierCommands) {
  ze_event_handle_t gate = make_event();
  ze_event_handle_t signaled = make_event();
  ze_event_handle_t partial = make_event();
  ze_event_handle_t full = make_event();
  ok(zeCommandListAppendMemoryFill(list, allocate_resident(1), "a", 1, 1, nullptr, 1, &gate));
  ok(zeCommandListAppendSignalEvent(list, signaled));
  ok(zeCommandListAppendBarrier(list, partial, 1, &signaled));
  ok(zeCommandListAppendBarrier(list, full, 0, nullptr));
  ok(zeEventHostSynchronize(partial, kPatience));
  expect(zeEventQueryStatus(full), ZE_RESULT_NOT_READY);
  finish(gate);
  ok(zeEventQueryStatus(full));
}

TEST_F(Lists, WorkThatNothingWaitsForStillRuns) {
  char* byte = allocate_resident(1);
  ok(fill(byte, 'a'));
  while (counts().pending_commands != 0) std::this_thread::yield();
  EXPECT_EQ(*byte, 'a');
}

TEST_F(Lists, FillsRepeatAPatternThatMustFit) {
  char* memory = allocate_resident(16);
  const auto fill_at = [&](std::size_t offset, std::size_t pattern_size, std::size_t size) {
    return zeCommandListAppendMemoryFill(list, memory + offset, "abcd", pattern_size, size, nullptr,
                                         0, nullptr);
  };
  expect(fill_at(0, 3, 12), ZE_RESULT_ERROR_INVALID_SIZE);
  expect(fill_at(0, 4, 10), ZE_RESULT_ERROR_INVALID_SIZE);
  expect(fill_at(2, 4, 12), ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT);
  ok(fill_at(0, 4, 12));
  finish();
  EXPECT_EQ(std::string(memory, 13), "abcdabcdabcd\xa5");
}

TEST_F(Lists, ABusyListAndItsContextStay) {
  ze_event_handle_t gate = stall();
  const std::size_t violations = counts().violations;
  expect(zeCommandListDestroy(list), kInUse);
  expect(zeContextDestroy(context), kInUse);
  EXPECT_EQ(counts().violations, violations + 2);
  expect_death([&] { zeCommandListReset(list); }, "reset while it is busy");
  finish(gate);
  ok(zeCommandListDestroy(list));
  EXPECT_EQ(counts().lists, 0U);
}

TEST_F(Lists, StaleAndForeignHandlesAreFatal) {
  expect_death([&] { zeCommandListClose(reinterpret_cast<ze_command_list_handle_t>(context)); },
               "destroyed, foreign");
  ok(zeCommandListDestroy(list));
  expect_death([&] { zeCommandListAppendBarrier(list, nullptr, 0, nullptr); }, "destroyed");
}

TEST_F(Lists, SimultaneousCallsAreFatal) {
  list = make_list(devices[0], ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS);
  expect_death(
      [&] {
        std::thread([&] { stall(); }).detach();
        while (counts().pending_commands == 0) std::this_thread::yield();
        zeCommandListClose(list);
      },
      "two threads");
}

TEST_F(Lists, TheEngineMustExist) {
  const auto create = [&](std::uint32_t ordinal, std::uint32_t index, std::uint32_t flags) {
    const ze_command_queue_desc_t queue = {ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, nullptr, ordinal,
                                           index, flags};
    return zeCommandListCreateImmediate(context, sub_devices(devices[0])[1], &queue, &list);
  };
  ok(create(0, 3, ZE_COMMAND_QUEUE_FLAG_EXPLICIT_ONLY));
  expect(create(0, 4, ZE_COMMAND_QUEUE_FLAG_EXPLICIT_ONLY), ZE_RESULT_ERROR_INVALID_ARGUMENT);
  expect(create(2, 0, 0), ZE_RESULT_ERROR_INVALID_ARGUMENT);
  expect_death([&] { create(0, 1, 0); }, "index must be 0");
}

TEST_F(Lists, ARegularListOnlyRecords) {
  const ze_command_list_desc_t description = {ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC};
  ok(zeCommandListCreate(context, devices[0], &description, &list));
  ze_event_handle_t event = make_event();
  ok(zeCommandListAppendSignalEvent(list, event));
  expect(zeEventHostSynchronize(event, 5'000'000), ZE_RESULT_NOT_READY);
  ok(zeCommandListClose(list));
  expect_death([&] { zeCommandListAppendSignalEvent(list, event); }, "closed list");
}

// Loader 1.8 knows neither the flag nor the entries, so this asks for the table as a later one
// does.
TEST_F(Lists, ALaterLoaderGetsInOrderListsAndQueries) {
  void* library = dlopen(std::getenv("ZE_ENABLE_ALT_DRIVERS"), RTLD_LAZY | RTLD_NOLOAD);
  const auto get_table = reinterpret_cast<ze_pfnGetCommandListProcAddrTable_t>(
      dlsym(library, "zeGetCommandListProcAddrTable"));
  struct {
    ze_command_list_dditable_t table;
    NewerListEntries room;
  } padded{};
  NewerListEntries newer{};
  const auto load = [&](int minor) {
    ok(get_table(static_cast<ze_api_version_t>(ZE_MAKE_VERSION(1, minor)), &padded.table));
    std::memcpy(&newer, reinterpret_cast<char*>(&padded) + kNewerListEntriesOffset, sizeof newer);
    return std::pair(newer.host_synchronize != nullptr, newer.is_immediate != nullptr);
  };
  EXPECT_EQ(load(4), std::pair(false, false));
  EXPECT_EQ(load(6), std::pair(true, false));
  ASSERT_EQ(load(9), std::pair(true, true));

  const ze_command_queue_desc_t queue = {.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
                                         .flags = kInOrderQueue};
  ok(padded.table.pfnCreateImmediate(context, devices[0], &queue, &list));
  ze_bool_t is_immediate = 0;
  ok(newer.is_immediate(list, &is_immediate));
  EXPECT_TRUE(is_immediate);
  char* byte = allocate_resident(1);
  ze_event_handle_t gate = stall();
  for (const char value : {'a', 'b', 'c'}) ok(fill(byte, value));
  expect(newer.host_synchronize(list, 0), ZE_RESULT_NOT_READY);
  ok(zeEventHostSignal(gate));
  ok(newer.host_synchronize(list, kPatience));
  EXPECT_EQ(*byte, 'c');
  dlclose(library);
}

TEST_F(Events, OneInUseIsNeitherResetNorDestroyed) {
  ze_event_handle_t gate = stall();
  ze_event_pool_handle_t pool = make_pool(ZE_EVENT_POOL_FLAG_HOST_VISIBLE);
  ze_event_handle_t pending = make_event(pool);
  ok(zeCommandListAppendSignalEvent(list, pending));
  for (ze_event_handle_t event : {gate, pending}) {
    expect(zeEventHostReset(event), kBadEvent);
    expect(zeEventDestroy(event), kInUse);
  }
  finish(gate);
  expect(zeEventPoolDestroy(pool), kInUse);
  const std::size_t events = counts().events;
  ok(zeEventDestroy(pending));
  ok(zeEventPoolDestroy(pool));
  EXPECT_EQ(counts().events, events - 1);
}

TEST_F(Events, ASecondSignalNeedsAReset) {
  ze_event_handle_t gate = stall();
  ze_event_handle_t event = make_event();
  ok(zeCommandListAppendSignalEvent(list, event));
  const auto expect_no_second_signal = [&] {
    expect(zeCommandListAppendSignalEvent(list, event), kBadEvent);
    expect(zeEventHostSignal(event), kBadEvent);
  };
  expect_no_second_signal();
  finish(gate);
  expect_no_second_signal();
  ok(zeCommandListAppendEventReset(list, event));
  finish();
  expect(zeEventQueryStatus(event), ZE_RESULT_NOT_READY);
  ok(zeEventHostSignal(event));
  ok(zeEventHostReset(event));
  expect(zeEventQueryStatus(event), ZE_RESULT_NOT_READY);
}

TEST_F(Events, AResetThatOvertakesAWaitOrTrailsASignalIsFatal) {
  ze_event_handle_t event = make_event();
  ok(zeEventHostSignal(event));
  ze_command_list_handle_t other = make_list(devices[0], ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS);
  ze_event_handle_t gate = stall();
  ok(zeCommandListAppendWaitOnEvents(list, 1, &event));
  expect_death([&] { zeCommandListAppendEventReset(other, event); }, "before an earlier");
  ok(zeCommandListAppendEventReset(list, event));
  expect_death([&] { zeCommandListAppendSignalEvent(other, event); }, "reset has not run");
  finish(gate);
}

TEST_F(Events, MustBeVisibleToTheirUser) {
  ze_event_handle_t of_first = make_event(make_pool(0, devices[0]));
  expect(zeEventQueryStatus(of_first), kBadEvent);
  expect(zeCommandListAppendWaitOnEvents(make_list(devices[1]), 1, &of_first), kBadEvent);
  ok(zeCommandListAppendSignalEvent(
      make_list(sub_devices(devices[0])[0], ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS), of_first));

  ze_context_handle_t first_context = std::exchange(context, make_context());
  expect(zeCommandListAppendSignalEvent(list, make_event()), kBadEvent);
  ok(zeContextDestroy(first_context));
}

TEST_F(Events, TheIndexMustBeFreeAndInThePool) {
  ze_event_pool_handle_t pool = make_pool(0);
  ze_event_handle_t event = make_event(pool);
  expect_death([&] { make_event(pool); }, "has that index");
  const ze_event_desc_t beyond = {.stype = ZE_STRUCTURE_TYPE_EVENT_DESC, .index = 1};
  expect_death([&] { zeEventCreate(pool, &beyond, &event); }, "beyond its pool");
}

}  // namespace
}  // namespace streampool::test::ze
