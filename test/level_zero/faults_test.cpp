// A driver that fails calls and loses devices, through the public API.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "backends/level_zero/loader.hpp"
#include "streampool/streampool.hpp"
#include "test/level_zero/fault.hpp"
#include "test/support/eventually.hpp"
#include "test/support/gate.hpp"

namespace streampool::test {
namespace {

using ze::Fault;

constexpr std::size_t kKiB = 1024;
constexpr std::size_t kMiB = 1024 * kKiB;
constexpr ze_result_t kLost = ZE_RESULT_ERROR_DEVICE_LOST;

/// Or closing would poll for five seconds for frees that a lost device never finishes.
constexpr const char* kImpatient = "max_wait=0";

const level_zero::Loader& api() { return level_zero::ze(); }

/// All that the library throws or logs.
class Reports {
 public:
  Reports() {
    set_log_callback([this](std::string_view message) { add(message); });
  }
  Reports(const Reports&) = delete;
  Reports& operator=(const Reports&) = delete;
  ~Reports() { set_log_callback({}); }

  /// False if the call throws.
  bool attempt(const std::function<void()>& call) {
    try {
      call();
      return true;
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::driver) << error.what();
      add(error.what());
    } catch (const OutOfMemory&) {
      add("out of memory");
    }
    return false;
  }

  std::string text() {
    const std::lock_guard lock(mutex_);
    return text_;
  }
  bool mention(std::string_view words) { return text().find(words) != std::string::npos; }

 private:
  void add(std::string_view message) {
    const std::lock_guard lock(mutex_);
    text_.append(message).push_back('\n');
  }

  std::mutex mutex_;
  std::string text_;
};

/// The program's own, since the library's lasts as long as the process.
struct Context {
  Context() {
    std::uint32_t count = 1;
    ze_driver_handle_t driver = nullptr;
    api().get_drivers(&count, &driver);
    count = devices.size();
    api().get_devices(driver, &count, devices.data());
    const ze_context_desc_t plain{.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    api().create_context(driver, &plain, &handle);
    const ze_command_queue_desc_t out_of_order{.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
                                               .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS};
    api().create_immediate_list(handle, devices[0], &out_of_order, &list);
    EXPECT_GT(backend_info(Backend::level_zero).device_count, 0);
  }
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  ~Context() {
    ze::set_fault({});
    if (!is_in_use) api().destroy_context.attempt(handle);
  }

  [[nodiscard]] Device device(std::size_t index) const {
    return Device::wrap(Backend::level_zero, handle, devices.at(index));
  }

  ze_context_handle_t handle = nullptr;
  std::array<ze_device_handle_t, 2> devices{};
  ze_command_list_handle_t list = nullptr;
  bool is_in_use = false;
};

/// What a workload uses that must outlast its work, however it ends.
struct Scratch {
  alignas(64 * kKiB) std::array<std::uint8_t, 64 * kKiB> bytes{};
  std::size_t bytes_used = 0;
  std::atomic<int> tasks_run = 0;
};

struct Bench {
  const Context& context;
  Scratch& scratch;
  Device device = context.device(0);
  Pool pool{device, kImpatient};
  Queue queue{device};
  /// Kept to the end, so that a free or a wait that fails can be made again.
  std::vector<void*> blocks;
  std::vector<Pool> pools{pool};
  std::vector<Queue> queues{queue};
  std::array<Mapping, 2> mappings;

  void* allocate(const Pool& from, std::size_t size, const Queue& on) {
    if (std::ranges::count(pools, from) == 0) pools.push_back(from);
    if (std::ranges::count(queues, on) == 0) queues.push_back(on);
    return blocks.emplace_back(from.allocate(size, on));
  }
  void free(void* block, const Queue& on) {
    deallocate(block, on);
    std::erase(blocks, block);
  }
  void give_all_back() {
    for (const Queue& each : queues) each.synchronize();
    for (; !blocks.empty(); blocks.pop_back()) {
      if (pointer_info(blocks.back())) deallocate_sync(blocks.back());
    }
    for (const Queue& each : queues) each.synchronize();
    for (Mapping& each : mappings) each.unmap();
    for (const Pool& each : pools) each.trim();
  }
  void expect_byte(const void* at, std::uint8_t value, const Queue& on) {
    // A new byte each time: after a wait that failed, an earlier copy may still be pending.
    std::uint8_t& seen = scratch.bytes.at(scratch.bytes_used++);
    on.copy(&seen, at, 1);
    on.synchronize();
    EXPECT_EQ(seen, value);
  }
};

void serve(Bench& bench) {
  void* const block = bench.allocate(bench.pool, kKiB, bench.queue);
  bench.queue.memset(block, 9, kKiB);
  bench.expect_byte(block, 9, bench.queue);
}

void commands(Bench& bench) {
  const Queue other = bench.queues.emplace_back(Queue::wrap(bench.device, bench.context.list));
  void* const block = bench.allocate(bench.pool, kKiB, bench.queue);
  bench.queue.memset(block, 1, kKiB);
  const int before = bench.scratch.tasks_run;
  bench.queue.submit([&scratch = bench.scratch] { ++scratch.tasks_run; });
  other.wait(bench.queue);
  bench.expect_byte(block, 1, other);
  EXPECT_EQ(bench.scratch.tasks_run, before + 1);
  bench.free(block, other);
  std::ignore = bench.allocate(bench.pool, kKiB, other);
  // It is dropped with work pending.
  Queue(bench.device).submit([&scratch = bench.scratch] { ++scratch.tasks_run; });
}

void windows(Bench& bench) {
  std::array<void*, 3> blocks{};
  for (void*& block : blocks) block = bench.allocate(bench.pool, 2 * kMiB, bench.queue);
  bench.free(blocks[0], bench.queue);
  bench.free(blocks[2], bench.queue);
  auto* const stitched = static_cast<char*>(bench.allocate(bench.pool, 4 * kMiB, bench.queue));
  bench.queue.memset(stitched + 2 * kMiB - 1, 3, 2);
  bench.expect_byte(stitched + 2 * kMiB, 3, bench.queue);
}

void kinds(Bench& bench) {
  const Pool pinned(bench.device, MemoryKind::host, kImpatient);
  const Pool shared(bench.device, MemoryKind::shared, kImpatient);
  void* const staged = bench.allocate(pinned, kKiB, bench.queue);
  void* const moving = bench.allocate(shared, kKiB, bench.queue);
  bench.queue.memset(staged, 4, kKiB);
  bench.queue.advise(moving, kKiB, Advice::read_mostly);
  bench.queue.prefetch(moving, kKiB);
  bench.queue.copy(moving, staged, kKiB);
  const HostImport imported(bench.device, bench.scratch.bytes.data(), 1);
  bench.expect_byte(moving, 4, bench.queue);
}

void relays(Bench& bench) {
  const Device peer = bench.context.device(1);
  const Queue theirs(peer);
  void* const block = bench.allocate(Pool(peer, "mapping=off,max_wait=0"), kKiB, theirs);
  theirs.memset(block, 5, kKiB);
  theirs.synchronize();
  bench.expect_byte(block, 5, bench.queue);
  if (!bench.device.can_access_peer(peer)) return;
  bench.device.enable_peer_access(peer);
  bench.expect_byte(block, 5, bench.queue);
  bench.device.disable_peer_access(peer);
}

void mappings(Bench& bench) {
  const AddressRange range(bench.device, 4 * kMiB);
  const PhysicalMemory memory(bench.device, 4 * kMiB);
  auto& [whole, part] = bench.mappings;
  whole = Mapping(range, 0, memory);
  whole.record_use(bench.queue);
  bench.queue.memset(whole.data<char>() + 2 * kMiB, 6, 1);
  whole.unmap();
  part = Mapping(range, 0, memory, 2 * kMiB, 2 * kMiB);
  part.set_access(AccessMode::none);
  part.set_access(AccessMode::read_write);
  bench.expect_byte(part.data(), 6, bench.queue);
}

struct Workload {
  const char* name;
  void (*run)(Bench&);
};

struct Result {
  const char* name;
  ze_result_t code;
};

class EachCallFails : public testing::TestWithParam<std::tuple<Workload, Result>> {
 protected:
  /// False once the workload has fewer calls.
  static bool run_with(const Fault& fault) {
    Reports reports;
    const auto scratch = std::make_unique<Scratch>();
    const Context context;
    const ze::Counts before = ze::driver_counts().value();
    ze::set_fault(fault);
    reports.attempt([&] {
      Bench bench{context, *scratch};
      const bool has_ended = reports.attempt([&] { std::get<0>(GetParam()).run(bench); });
      if (!has_ended && fault.result != kLost) {
        EXPECT_TRUE(reports.attempt([&] { serve(bench); })) << reports.text();
      }
      if (!reports.attempt([&] { bench.give_all_back(); }))
        reports.attempt([&] { bench.give_all_back(); });
    });
    const char* const struck = ze::struck_function();
    if (struck == nullptr) {
      EXPECT_EQ(reports.text(), "");
    } else {
      SCOPED_TRACE(testing::Message() << "call " << fault.after << ", " << struck << "\n"
                                      << reports.text());
      expect_report(reports, fault.result, struck);
      if (fault.result != kLost && !ze::is_release(struck)) expect_no_leak(before);
    }
    return struck != nullptr;
  }

  static void expect_report(Reports& reports, ze_result_t result, std::string_view struck) {
    // Nothing depends on these.
    constexpr std::array<std::string_view, 3> kIgnored{"zeDeviceGetStatus", "zeContextGetStatus",
                                                       "zeContextEvictMemory"};
    const bool may_go_unheard = std::ranges::count(kIgnored, struck) != 0;
    if (result == kLost) {
      EXPECT_TRUE(reports.mention("ZE_RESULT_ERROR_DEVICE_LOST") || may_go_unheard);
      return;
    }
    // A lack of memory is not an error, and the pool may find another way.
    const bool takes_memory = struck.starts_with("zeMemAlloc") ||
                              struck.starts_with("zeVirtualMem") ||
                              struck == "zePhysicalMemCreate" || struck.ends_with("Resident");
    if (result == ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY && takes_memory && !ze::is_release(struck))
      return;
    EXPECT_TRUE(reports.mention(struck) || may_go_unheard);
  }

  static void expect_no_leak(const ze::Counts& before) {
    const ze::Counts after = ze::driver_counts().value();
    const auto objects = [](const ze::Counts& counts) {
      return std::tuple(counts.lists, counts.event_pools, counts.events, counts.imported_ranges);
    };
    const auto memory = [](const ze::Counts& counts) {
      return std::tuple(counts.device_bytes, counts.host_bytes, counts.shared_bytes,
                        counts.physical_bytes, counts.reserved_bytes, counts.mappings);
    };
    EXPECT_EQ(objects(after), objects(before));
    EXPECT_EQ(memory(after), memory(before));
  }
};

TEST_P(EachCallFails, AndIsReportedAndNothingHangsOrLeaks) {
  Fault fault{.result = std::get<1>(GetParam()).code};
  while (run_with(fault)) ++fault.after;
  EXPECT_GT(fault.after, 50U);
}

INSTANTIATE_TEST_SUITE_P(
    , EachCallFails,
    testing::Combine(testing::Values(Workload{"commands", commands}, Workload{"windows", windows},
                                     Workload{"kinds", kinds}, Workload{"relays", relays},
                                     Workload{"mappings", mappings}),
                     testing::Values(Result{"no_room", ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY},
                                     Result{"lost", kLost})),
    [](const auto& info) {
      return std::string(std::get<0>(info.param).name) + "_" + std::get<1>(info.param).name;
    });

class Failing : public testing::Test {
 protected:
  testing::AssertionResult gives(std::string_view words, const std::function<void()>& call) {
    try {
      call();
    } catch (const Error& error) {
      if (error.code() == ErrorCode::driver &&
          std::string_view(error.what()).find(words) != std::string_view::npos) {
        return testing::AssertionSuccess();
      }
      return testing::AssertionFailure() << error.what();
    }
    return testing::AssertionFailure() << "it did not throw";
  }

  static ze::Counts counts() { return ze::driver_counts().value(); }

  /// Hangs device 0 under a queue that is stalled, and has many tasks behind that.
  void hang_under(const Queue& queue) {
    Gate gate;
    queue.submit(gate.task());
    for (int task = 0; task < 100; ++task) {
      queue.submit([held = held_by_tasks] { ADD_FAILURE() << "its turn never came"; });
    }
    ze::hang_device(0);
  }

  Reports reports;
  Context context;
  std::shared_ptr<int> held_by_tasks = std::make_shared<int>();
};

using FailingOnOldDriver = Failing;

TEST_F(Failing, AHungDeviceEndsEveryWaitAndClosesWithoutALeak) {
  const ze::Counts before = counts();
  {
    const Device device = context.device(0);
    const Queue queue(device);
    hang_under(queue);
    const Event end = queue.record();
    EXPECT_TRUE(gives("DEVICE_LOST", [&] { queue.synchronize(); }));
    EXPECT_TRUE(gives("DEVICE_LOST", [&] { end.synchronize(); }));
    EXPECT_TRUE(gives("DEVICE_LOST", [&] { queue.submit([] {}); }));
  }
  EXPECT_EQ(held_by_tasks.use_count(), 1);
  EXPECT_EQ(counts().lists, before.lists);
  EXPECT_EQ(counts().event_pools, before.event_pools);
}

TEST_F(Failing, PollingLearnsOfAHungDevice) {
  const Queue queue(context.device(0));
  ze::hang_device(0);
  const Event end = queue.record();
  EXPECT_TRUE(
      gives("DEVICE_LOST", [&] { std::ignore = eventually([&] { return end.is_finished(); }); }));
}

TEST_F(Failing, MemoryThatAHungDeviceWasToUseIsNotHandedOut) {
  const Device device = context.device(0);
  const Pool pool(device, "limit=2M");
  const Queue queue(device);
  void* const block = pool.allocate(2 * kMiB, queue);
  hang_under(queue);
  pool.deallocate(block, queue);
  EXPECT_TRUE(gives("DEVICE_LOST", [&] { std::ignore = pool.allocate_sync(2 * kMiB); }));
}

TEST_F(Failing, AListThatWaitsForAHungDeviceGivesAnErrorAndIsNotDestroyed) {
  context.is_in_use = true;
  const ze::Counts before = counts();
  {
    const Queue hung(context.device(0));
    const Queue waiting(context.device(1));
    hang_under(hung);
    waiting.wait(hung);
    EXPECT_TRUE(gives("DEVICE_LOST", [&] { waiting.synchronize(); }));
  }
  EXPECT_EQ(counts().lists, before.lists + 1);
}

TEST_F(Failing, ARelayFromAHungDeviceGivesAnError) {
  context.is_in_use = true;
  const Queue theirs(context.device(0));
  const Queue queue(context.device(1));
  const Buffer block(Pool(theirs.device(), kImpatient), kKiB, theirs);
  ze::hang_device(0);
  static std::array<char, kKiB> bytes;
  queue.copy(bytes.data(), block.data(), bytes.size());
  EXPECT_TRUE(gives("DEVICE_LOST", [&] { queue.synchronize(); }));
}

TEST_F(Failing, ATaskThatCannotStartIsNotPassedOver) {
  context.is_in_use = true;
  const Queue queue(context.device(0));
  ze::set_fault({ZE_RESULT_ERROR_UNKNOWN, "zeEventHostSynchronize", 0, SIZE_MAX});
  queue.submit([] { ADD_FAILURE(); });
  EXPECT_TRUE(gives("zeEventHostSynchronize", [&] {
    const Event end = queue.record();
    std::ignore = eventually([&] { return end.is_finished(); });
  }));
}

TEST_F(Failing, ATaskThatCannotBeEndedGivesAnError) {
  context.is_in_use = true;
  const Queue queue(context.device(0));
  ze::set_fault({ZE_RESULT_ERROR_UNKNOWN, "zeEventHostSignal", 0, SIZE_MAX});
  queue.submit([] {});
  EXPECT_TRUE(gives("zeEventHostSignal", [&] { queue.synchronize(); }));
}

TEST_F(Failing, ALostContextIsADriverError) {
  ze::set_fault({ZE_RESULT_ERROR_DEVICE_REQUIRES_RESET, "zeContextGetStatus"});
  EXPECT_TRUE(gives("DEVICE_REQUIRES_RESET", [&] { std::ignore = context.device(0); }));
}

TEST_F(Failing, PinnedMemoryMayExceedTheFirstDevicesCap) {
  const Pool pinned(context.device(1), MemoryKind::host);
  void* const block = pinned.allocate_sync(258 * kMiB);
  EXPECT_GE(counts().host_bytes, 258 * kMiB);
  pinned.deallocate_sync(block);
}

TEST_F(FailingOnOldDriver, AHungDeviceIsFoundByALongWait) {
  const Queue queue(context.device(0));
  hang_under(queue);
  EXPECT_TRUE(gives("zeEventHostSynchronize failed: ZE_RESULT_ERROR_DEVICE_LOST",
                    [&] { queue.synchronize(); }));
  EXPECT_TRUE(eventually([&] { return held_by_tasks.use_count() == 1; }));
}

// Devices are found once, so this takes a process of its own.
TEST(Discovery, NamesEachCallThatFailsAndIsTriedAgain) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto discover = [] {
    api();
    for (Fault fault{.result = ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY};; ++fault.after) {
      ze::set_fault(fault);
      const BackendInfo found = backend_info(Backend::level_zero);
      const char* const struck = ze::struck_function();
      if (struck == nullptr) std::_Exit(found.device_count == 2 && fault.after > 10 ? 0 : 1);
      if (found.detail.find(struck) == std::string::npos) std::_Exit(2);
    }
  };
  EXPECT_EXIT(discover(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace streampool::test
