// A forked child may free and drop what it inherited, and use whatever its parent had not started.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <link.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <sstream>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "pool/order/family.hpp"
#include "streampool/adapter_support.hpp"
#include "streampool/streampool.h"
#include "test/life/belongings.hpp"
#include "test/life/fixture.hpp"
#include "test/support/eventually.hpp"
#include "test/support/refusals.hpp"

namespace {
bool is_forked_child = false;
}

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {
/// A child leaks what it inherits, on purpose.
[[gnu::visibility("default")]] int __lsan_is_turned_off() { return is_forked_child ? 1 : 0; }
[[gnu::visibility("default")]] const char* __tsan_default_options() { return "die_after_fork=0"; }
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace streampool::test {
namespace {

using testing::EndsWith;
using testing::HasSubstr;

constexpr int kCudaErrorInitializationError = 3;

/// From now on any call into a driver, real or not, is a segmentation fault.
void set_drivers_callable(bool are_callable) {
  const auto protect = [](dl_phdr_info* library, std::size_t /*size*/, void* is_allowed) {
    const std::string name = std::filesystem::path(library->dlpi_name).filename();
    if (!name.starts_with("libcuda.") && !name.starts_with("libze_")) return 0;
    for (const ElfW(Phdr) & segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
      if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
      const std::uintptr_t start = library->dlpi_addr + segment.p_vaddr;
      const std::size_t head = start % static_cast<std::size_t>(getpagesize());
      EXPECT_EQ(mprotect(reinterpret_cast<void*>(start - head), head + segment.p_memsz,
                         PROT_READ | (*static_cast<bool*>(is_allowed) ? PROT_EXEC : 0)),
                0);
    }
    return 0;
  };
  dl_iterate_phdr(protect, &are_callable);
}

/// Runs `action` in a forked child, which then exits as a program would. It fails if the child
/// fails an expectation, logs, crashes or hangs.
testing::AssertionResult passes_in_child(const std::function<void()>& action) {
  (void)std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    is_forked_child = true;
    alarm(60);
    set_log_callback([](std::string_view message) { ADD_FAILURE() << message; });
    EXPECT_NO_THROW(action());
    const int status = testing::Test::HasFailure() ? 1 : 0;
    (void)std::fflush(nullptr);
    // The test drivers' own exit handlers take locks that the fork may have left held.
    if (is_on_stand_in() || std::getenv("ZE_TEST_DRIVER_PROFILE") != nullptr) _exit(status);
    std::exit(status);
  }
  int status = -1;
  waitpid(child, &status, 0);
  if (status == 0) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the child's wait status is " << status;
}

testing::AssertionResult passes_in_child_without_drivers(const std::function<void()>& action) {
  return passes_in_child([&] {
    set_drivers_callable(false);
    action();
    set_drivers_callable(true);
  });
}

template <typename Action>
testing::AssertionResult is_out_of_bounds(Action action) {
  return is_refused(ErrorCode::unavailable, "forked child", [&] { action(); });
}

/// Keeps a pool's locks and its driver busy.
class Neighbour {
 public:
  Neighbour(const Pool& pool, const Queue& queue)
      : thread_([this, pool, queue](const std::stop_token& stop) {
          for (; !stop.stop_requested(); ++rounds_) {
            for (std::size_t size = 256; size <= 4 * kMebibyte; size *= 2) {
              const Buffer block(pool, size, queue);
            }
            std::ignore = pool.snapshot();
            if (rounds_ % 8 != 0) continue;
            queue.synchronize();
            pool.trim();
          }
        }) {}

  [[nodiscard]] bool goes_on() const {
    return eventually([this, before = rounds_.load()] { return rounds_ > before; });
  }

 private:
  std::atomic<int> rounds_ = 0;
  std::jthread thread_;
};

/// Uses the device from end to end.
void expect_usable(const Device& device) {
  const Queue queue(device);
  for (const Pool& pool : {device.default_pool(), Pool(device, "mapping=on,release_after=1ms")}) {
    void* const block = pool.allocate(kMebibyte, queue);
    queue.memset(block, 7, kMebibyte);
    std::uint8_t last = 0;
    if (device.backend() != Backend::sim) {
      queue.copy(&last, static_cast<std::byte*>(block) + kMebibyte - 1, 1);
      queue.synchronize();
      EXPECT_EQ(last, 7);
    }
    EXPECT_EQ(pool.stats().allocated_bytes, kMebibyte);
    deallocate(block, queue);
    EXPECT_EQ(pool.stats().allocated_bytes, 0U);
  }
}

using AForkedChild = OnBackend;

TEST_P(AForkedChild, FreesWhatItInheritedWhileAnotherThreadAllocates) {
  std::optional<Queue> queue(device());
  std::optional<Pool> pool(std::in_place, device(), "release_after=1ms");
  std::optional<Pool> pinned(std::in_place, device(), MemoryKind::host);
  Buffer on_device(*pool, kMebibyte, *queue);
  void* const on_host = pinned->allocate_sync(kMebibyte);
  const Neighbour first(*pool, *queue);
  const Neighbour second(*pinned, *queue);
  for (int child = 0; child < 20; ++child) {
    ASSERT_TRUE(first.goes_on() && second.goes_on());
    ASSERT_TRUE(passes_in_child_without_drivers([&] {
      on_device.record_use(*queue);
      on_device.reset();
      pinned->deallocate_sync(on_host);
      EXPECT_TRUE(is_out_of_bounds([&] { return pool->allocate(kMebibyte, *queue); }));
      EXPECT_TRUE(is_out_of_bounds([&] { return pinned->allocate_sync(kMebibyte); }));
      pool.reset();
      pinned.reset();
      queue.reset();
    }));
  }
  pinned->deallocate_sync(on_host);
}

TEST_P(AForkedChild, FreesByAddressAndThroughHandlesThatItAsksFor) {
  const Queue queue(device());
  const Pool pool = device().default_pool();
  void* const usual = pool.allocate(kMebibyte, queue);
  void* const orphan = Pool(device()).allocate(kMebibyte, queue);
  EXPECT_TRUE(passes_in_child_without_drivers([&] {
    for (void* const block : {usual, orphan}) {
      record_use(block, queue);
      deallocate(block, queue);
      deallocate_sync(block);
    }
    EXPECT_EQ(pool.device().ordinal(), 0);
    EXPECT_EQ(queue.device().default_pool(), pool);
    queue.device().default_pool().deallocate(usual, queue);
    EXPECT_TRUE(all_pools().empty());
  }));
  deallocate(usual, queue);
  deallocate(orphan, queue);
}

TEST_P(AForkedChild, IsRefusedEveryOtherUse) {
  const Device opened = device();
  const Queue queue(opened);
  const OutOfOrderQueue lanes(opened);
  const Budget budget(kGibibyte);
  const Pool pool(opened, budget);
  const Buffer block(pool, 512, queue);
  Buffer(pool, 512, queue).reset();  // So that a warm call would find one.
  const Event event = queue.record();
  const GraphMemory graph_memory(pool);
  GrowableBuffer growable(4 * kMebibyte, queue);
  const std::vector<std::function<void()>> uses{
      [&] { std::ignore = pool.allocate(512, queue); },
      [&] { std::ignore = allocate(512, MemoryKind::device, queue); },
      [&] { std::ignore = graph_memory.allocate(512, queue); },
      [&] { std::ignore = lanes.allocate(pool, 512); },
      [&] { std::ignore = pool.stats(); },
      [&] { std::ignore = pool.snapshot(); },
      [&] { std::ignore = opened.memory_info(); },
      [&] { std::ignore = opened.sub_devices(); },
      [&] { std::ignore = queue.record(); },
      [&] { std::ignore = event.is_finished(); },
      [&] { std::ignore = Pool(opened); },
      [&] { std::ignore = Queue(opened); },
      [&] { std::ignore = Queue::wrap(opened, queue.native()); },
      [&] { std::ignore = PhysicalMemory(opened, 2 * kMebibyte); },
      [&] { std::ignore = AddressRange(opened, 2 * kMebibyte); },
      [&] { const Capture capture(opened); },
      [&] { import_host_memory(opened, &budget, 1); },
      [&] { pool.trim(); },
      [&] { pool.set_limit(0); },
      [&] { pool.set_tag(block.data(), "tag"); },
      [&] { pool.set_out_of_memory_handler({}); },
      [&] { budget.set_limit(0); },
      [&] { queue.submit([] {}); },
      [&] { queue.memset(block.data(), 0, 512); },
      [&] { queue.wait(event); },
      [&] { queue.synchronize(); },
      [&] { lanes.synchronize(); },
      [&] { event.synchronize(); },
      [&] { growable.resize(1); },
      [&] { std::ignore = Pool(Device(Backend::host), budget); },
  };
  EXPECT_TRUE(passes_in_child_without_drivers([&] {
    for (const auto& use : uses) EXPECT_TRUE(is_out_of_bounds(use)) << "use " << &use - uses.data();
    if (GetParam() == Backend::host) return;
    EXPECT_TRUE(is_out_of_bounds(device));
    EXPECT_EQ(backend_info(GetParam()).device_count, 0);
    EXPECT_THAT(backend_info(GetParam()).detail, HasSubstr("forked child"));
  }));
}

TEST_P(AForkedChild, DropsEveryKindOfHandleAndLeavesItsParentsMemoryAlone) {
  setenv("CUDA_STAND_IN_SHARES", "1", 1);
  auto all = std::make_unique<Belongings>(device());
  unsetenv("CUDA_STAND_IN_SHARES");
  EXPECT_TRUE(passes_in_child_without_drivers([&] { all.reset(); }));
  if (GetParam() == Backend::sim) return;
  for (void* const memory : all->memories()) {
    all->queue.copy(all->bytes.data(), memory, Belongings::kSize);
    all->queue.synchronize();
    EXPECT_EQ(all->bytes, std::vector<std::uint8_t>(Belongings::kSize, 9));
  }
}

TEST_P(AForkedChild, GetsStatusesFromTheCFunctions) {
  streampool_device_t* opened = nullptr;
  streampool_queue_t* queue = nullptr;
  streampool_pool_t* pool = nullptr;
  void* block = nullptr;
  const auto must = [](streampool_status_t status) {
    EXPECT_EQ(status, STREAMPOOL_SUCCESS) << streampool_last_error();
  };
  must(streampool_device_create(static_cast<streampool_backend_t>(GetParam()), 0, &opened));
  must(streampool_queue_create(opened, &queue));
  must(streampool_pool_create(opened, STREAMPOOL_MEMORY_KIND_DEVICE, nullptr, &pool));
  must(streampool_pool_allocate(pool, 512, queue, default_alignment, &block));
  const auto drop_all = [&] {
    must(streampool_pool_deallocate(pool, block, queue));
    must(streampool_pool_release(pool));
    must(streampool_queue_release(queue));
    must(streampool_device_release(opened));
  };
  EXPECT_TRUE(passes_in_child_without_drivers([&] {
    void* another = nullptr;
    EXPECT_EQ(streampool_pool_allocate(pool, 512, queue, default_alignment, &another),
              STREAMPOOL_ERROR_UNAVAILABLE);
    EXPECT_THAT(streampool_last_error(), HasSubstr("forked child"));
    drop_all();
  }));
  drop_all();
}

TEST_P(AForkedChild, HasAHostDeviceOfItsOwn) {
  const Device parents(Backend::host);
  const Queue queue(device());
  const Buffer inherited(kMebibyte, queue);
  const Buffer on_host(kMebibyte, Queue(parents));
  EXPECT_TRUE(passes_in_child_without_drivers([&] {
    const Device own(Backend::host);
    EXPECT_NE(own, parents);
    expect_usable(own);
    EXPECT_TRUE(is_out_of_bounds([&] { return own.default_pool().allocate(512, queue); }));
    set_drivers_callable(true);  // A real driver has fork handlers of its own.
    EXPECT_TRUE(passes_in_child_without_drivers([&] {
      EXPECT_TRUE(is_out_of_bounds([&] { return Queue(own); }));
      expect_usable(Device(Backend::host));
    }));
  }));
}

TEST_P(AForkedChild, FindsNoTableLockedByAThreadThatLooksUpAddresses) {
  const Buffer block(Pool(device()), 512, Queue(device()));
  const std::jthread other([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) std::ignore = pointer_info(block.data());
  });
  for (int child = 0; child < 20; ++child) {
    ASSERT_TRUE(passes_in_child_without_drivers([&] {
      ASSERT_FALSE(pointer_info(block.data()));
      deallocate_sync(block.data());
      expect_usable(Device(Backend::host));
    }));
  }
}

/// Mapped memory of the host, from each source.
class AForkedChildsMemory : public testing::Test {
 protected:
  static constexpr std::size_t kSize = 4 * kMebibyte;

  AForkedChildsMemory() {
    Buffer first(pool, kSize / 2, queue);
    divider = Buffer(pool, kSize / 2, queue);
    Buffer(pool, kSize / 2, queue).reset();
    first.reset();
    queue.synchronize();
    pool.set_limit(pool.stats().reserved_bytes);
    stitched = Buffer(pool, kSize, queue);
    EXPECT_EQ(pool.stats().stitches, 1U);
    pool.set_limit(no_limit);
    plain = Buffer(pool, kSize, queue);
    growable.resize(kSize);
    fill(1);
  }

  static bool holds(const void* memory, char value, std::size_t size = kSize) {
    return std::string_view(static_cast<const char*>(memory), size) == std::string(size, value);
  }
  [[nodiscard]] std::vector<void*> memories() const {
    return {plain.data(), stitched.data(), single.data(), growable.data(), mapping.data()};
  }
  void fill(char value) const {
    for (void* const memory : memories()) std::memset(memory, value, kSize);
  }
  [[nodiscard]] bool all_hold(char value) const {
    return std::ranges::all_of(memories(), [&](void* memory) { return holds(memory, value); });
  }
  void expect_private_writes(char inherited) const {
    EXPECT_TRUE(passes_in_child([&] {
      EXPECT_TRUE(all_hold(inherited));
      fill(7);
      EXPECT_TRUE(passes_in_child([&] {
        EXPECT_TRUE(all_hold(7));
        fill(8);
      }));
      EXPECT_TRUE(all_hold(7));
    }));
    EXPECT_TRUE(all_hold(inherited));
  }

  const Device device{Backend::host};
  const Queue queue{device};
  const Pool pool{device, "mapping=on"};
  Buffer divider;
  Buffer stitched;
  Buffer plain;
  const Buffer single{Pool(device, "mapping=single"), kSize, queue};
  GrowableBuffer growable{kSize, queue};
  const AddressRange range{device, 2 * kSize};
  const PhysicalMemory physical{device, kSize};
  Mapping mapping{range, 0, physical};
};

TEST_F(AForkedChildsMemory, IsInheritedAndPrivateInEachGeneration) { expect_private_writes(1); }

TEST_F(AForkedChildsMemory, ShowsNeitherTheParentsLaterWritesNorItsTrims) {
  std::array<int, 2> gate{};
  ASSERT_EQ(pipe(gate.data()), 0);
  const pid_t child = fork();
  if (child == 0) {
    close(gate[1]);
    char byte = 0;
    _exit(read(gate[0], &byte, 1) == 0 && all_hold(1) ? 0 : 1);
  }
  fill(2);
  plain.reset();
  growable.reset();
  queue.synchronize();
  EXPECT_GE(pool.trim(), kSize);
  for (const int end : gate) close(end);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(AForkedChildsMemory, KeepsItsAliasesAndItsAccess) {
  const Mapping upper_half(range, kSize, physical, kSize / 2, kSize / 2, AccessMode::read);
  EXPECT_TRUE(passes_in_child([&] {
    fill(7);
    EXPECT_TRUE(holds(upper_half.data(), 7, kSize / 2));
    EXPECT_EQ(read(open("/dev/zero", O_RDONLY), upper_half.data(), 1), -1);
  }));
  EXPECT_TRUE(holds(upper_half.data(), 1, kSize / 2));

  mapping.set_access(AccessMode::none);
  EXPECT_TRUE(passes_in_child([&] { EXPECT_TRUE(holds(upper_half.data(), 1, kSize / 2)); }));
}

TEST_F(AForkedChildsMemory, IsPrivateToTheWorkersOfADaemonThatClosedEveryDescriptor) {
  EXPECT_TRUE(passes_in_child([&] {
    closefrom(STDERR_FILENO + 1);
    for (int count = 0; count < 20; ++count) std::ignore = open("/dev/zero", O_RDWR);
    expect_private_writes(1);
  }));
}

TEST_F(AForkedChildsMemory, IsPrivateEvenWithNoRoomForACopy) {
  EXPECT_TRUE(passes_in_child([&] {
    const rlimit limit{.rlim_cur = kMebibyte, .rlim_max = kMebibyte};
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
    expect_private_writes(1);
  }));
}

TEST_F(AForkedChildsMemory, IsNoLongerThatOfTheParentsImporters) {
  const ImportedBlock imported(export_block(plain.data()));
  expect_private_writes(1);
  fill(2);
  EXPECT_TRUE(holds(imported.data(), 2));
}

using AForkedChildOfCuda = InNewProgram;

TEST_P(AForkedChildOfCuda, FreesOnRawAndPromisedStreamsAndGetsCudasError) {
  const auto run = [](const char* knobs) {
    setenv("STREAMPOOL_CONF", knobs, 1);
    const Pool pool = device().default_pool();
    const std::array queues{Queue(device()), Queue(device())};
    const auto stream_of = [](const Queue& queue) {
      return static_cast<CUstream_st*>(queue.native());
    };
    void* const block = pool.allocate(kMebibyte, queues[0]);
    const auto in_child = [&] {
      for (CUstream_st* const stream : {stream_of(queues[0]), stream_of(queues[1]), {}}) {
        streampool_cuda_free(block, kMebibyte, 0, stream);
        detail::deallocate_on_stream(pool, block, stream);
        EXPECT_EQ(streampool_cuda_free_async(block, stream), 0);
        EXPECT_EQ(streampool_cuda_free_sync(block), 0);
        void* another = nullptr;
        EXPECT_EQ(streampool_cuda_malloc_async(&another, 512, stream),
                  kCudaErrorInitializationError);
        EXPECT_THAT(streampool_last_error(), HasSubstr("forked child"));
        EXPECT_EQ(streampool_cuda_stream_promise(stream), kCudaErrorInitializationError);
        EXPECT_EQ(streampool_cuda_stream_withdraw(stream), 0);
        EXPECT_TRUE(
            is_out_of_bounds([&] { return detail::allocate_on_stream(pool, 512, stream, 256); }));
      }
      int complaints = 0;
      set_log_callback([&](std::string_view /*message*/) { ++complaints; });
      for (const Queue& queue : queues) {
        EXPECT_EQ(streampool_cuda_alloc(512, 0, stream_of(queue)), nullptr);
      }
      EXPECT_EQ(complaints, 2);
    };
    EXPECT_TRUE(passes_in_child_without_drivers(in_child));
    EXPECT_EQ(streampool_cuda_stream_promise(stream_of(queues[0])), 0);
    for (const Queue& queue : queues) {
      streampool_cuda_free(streampool_cuda_alloc(512, 0, stream_of(queue)), 512, 0,
                           stream_of(queue));
    }
    EXPECT_TRUE(passes_in_child_without_drivers(in_child));
    exit_with_verdict();
  };
  EXPECT_EXIT(run(""), testing::ExitedWithCode(0), "");
  EXPECT_EXIT(run("streams_outlive_pool=true"), testing::ExitedWithCode(0), "");
}

using AForkServer = InNewProgram;

TEST_P(AForkServer, ThatHasOpenedNothingLeavesItsChildrenEverything) {
  const auto run = [] {
    const Budget budget(kGibibyte);
    EXPECT_TRUE(all_pools().empty());
    for (int child = 0; child < 2; ++child) {
      EXPECT_TRUE(passes_in_child([&] {
        expect_usable(device());
        const Buffer block(Pool(device(), budget), 512, Queue(device()));
        EXPECT_FALSE(engine::Family::is_warm_path_disabled());
        EXPECT_TRUE(
            is_refused(ErrorCode::invalid_pointer, "foreign", [&] { deallocate_sync(&child); }));
      }));
    }
    exit_with_verdict();
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
}

TEST_P(AForkServer, ThatUsesTheHostLeavesItsChildrenEveryDriver) {
  const auto run = [] {
    expect_usable(Device(Backend::host));
    EXPECT_TRUE(passes_in_child([] { expect_usable(device()); }));
    exit_with_verdict();
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
}

std::string text_of(const std::filesystem::path& path) {
  return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

class ARecording : public testing::Test {
 protected:
  void SetUp() override { std::filesystem::create_directories(folder); }
  void TearDown() override { std::filesystem::remove_all(folder); }

  [[nodiscard]] Pool recorded_pool() const {
    return Pool(Device(Backend::host), "record=" + (folder / "run.csv").string());
  }

  const std::filesystem::path folder =
      std::filesystem::path(testing::TempDir()) /
      testing::UnitTest::GetInstance()->current_test_info()->name();
};

TEST_F(ARecording, GetsNoRowFromAChildWhichHasItsOwn) {
  std::ignore = recorded_pool();
  std::optional<Pool> pool = recorded_pool();
  void* const block = pool->allocate_sync(1111);
  pool->deallocate_sync(pool->allocate_sync(1112));  // These rows are still in the buffer.
  const std::string finished = text_of(folder / "run.csv");
  const std::string unfinished = text_of(folder / "run.2.csv");
  EXPECT_TRUE(passes_in_child([&] {
    pool->deallocate_sync(block);
    pool.reset();
    set_log_callback([](std::string_view message) { EXPECT_THAT(message, HasSubstr("run.3.")); });
    std::ignore = recorded_pool().allocate_sync(2222);  // Its trace ends at exit.
  }));
  EXPECT_EQ(text_of(folder / "run.csv"), finished);
  EXPECT_EQ(text_of(folder / "run.2.csv"), unfinished);
  EXPECT_THAT(text_of(folder / "run.3.csv"),
              testing::AllOf(HasSubstr(",2222,"), EndsWith("end,,,,\n")));
  pool->deallocate_sync(block);
}

TEST_F(ARecording, IsUnlockedAtItsEndThoughAChildLivesOn) {
  std::optional<Pool> pool = recorded_pool();
  const pid_t child = fork();
  if (child == 0) _exit(static_cast<int>(sleep(60)));
  ASSERT_GT(child, 0);
  pool.reset();
  const int file = open((folder / "run.csv").c_str(), O_RDONLY | O_CLOEXEC);
  EXPECT_EQ(flock(file, LOCK_EX | LOCK_NB), 0);
  close(file);
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
}

INSTANTIATE_TEST_SUITE_P(, AForkedChild, every_backend(), OnBackend::name);
INSTANTIATE_TEST_SUITE_P(, AForkedChildOfCuda, only(Backend::cuda), OnBackend::name);
INSTANTIATE_TEST_SUITE_P(, AForkServer, every_backend(), OnBackend::name);

}  // namespace
}  // namespace streampool::test
