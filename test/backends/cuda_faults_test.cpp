// Small programs on the public API, with each of their driver calls failed in turn.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>

#include "streampool/streampool.hpp"
#include "test/backends/cuda_fixture.hpp"
#include "test/support/eventually.hpp"
#include "test/support/fails_with.hpp"
#include "test/support/gate.hpp"

namespace streampool::test {
namespace {

using engine::kKiB;
using engine::kMiB;

/// A pool that waited for a lost device would then hang the test.
constexpr std::string_view kPatient = "max_wait=3600s";

/// The first four come around every other call. The last would leave the primary context active for
/// the tests that follow.
bool is_spared(std::string_view call) {
  return call == "cuCtxGetCurrent" || call == "cuCtxPushCurrent" || call == "cuCtxPopCurrent" ||
         call == "cuThreadExchangeStreamCaptureMode" || call == "cuDevicePrimaryCtxRelease";
}

/// When one of these fails, what it was to give back stays with the driver.
bool gives_back(const std::string& call) {
  static const std::set<std::string> calls{"cuEventDestroy", "cuMemAddressFree",    "cuMemFree",
                                           "cuMemFreeHost",  "cuMemHostUnregister", "cuMemRelease",
                                           "cuMemUnmap",     "cuStreamDestroy"};
  return calls.contains(call);
}

/// When one of these fails in a destructor, work may be pending, so its memory stays.
bool observes_work(const std::string& call) {
  return call == "cuEventQuery" || call == "cuStreamSynchronize";
}

/// The backend has a second way for these, or nobody to tell.
bool may_go_unreported(const std::string& call) {
  return call == "cuMemCreate" || call == "cuMemGetAllocationGranularity" ||
         call == "cuDeviceGetAttribute" || call == "cuEventDestroy";
}

/// One run of a program, in a context of its own, in which the call of a given number fails.
class Trial {
 public:
  enum class Fault { kOnce, kLoss };

  Trial(CUcontext context, Fault fault, int doomed_call)
      : context_(context), fault_(fault), calls_left_(doomed_call) {
    current = this;
    set_log_callback([this](std::string_view message) {
      const std::lock_guard lock(mutex_);
      logged_ += std::string(message) + "; ";
    });
  }
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  ~Trial() {
    disarm();
    set_log_callback({});
  }

  static void arm() { StandIn().intercept(hear); }
  static void disarm() { StandIn().intercept(nullptr); }

  [[nodiscard]] CUcontext context() const { return context_; }
  /// The calls that open it do not count, nor those that try what its pages can do.
  [[nodiscard]] Device open() const {
    disarm();
    const Device device = Device::wrap(Backend::cuda, context_);
    std::ignore = PhysicalMemory(device, 2 * kMiB);
    arm();
    return device;
  }

  /// Calls `step`, and if that fails once more, as a program might.
  template <typename Step>
  auto operator()(const Step& step) {
    try {
      return step();
    } catch (const Error& error) {
      thrown_ += std::string(error.what()) + "; ";
    }
    return step();
  }

  /// Empty if the program made too few calls.
  [[nodiscard]] const std::string& failed_call() const { return failed_call_; }
  [[nodiscard]] const std::string& thrown() const { return thrown_; }
  [[nodiscard]] std::string logged() {
    const std::lock_guard lock(mutex_);
    return logged_;
  }

 private:
  static CUresult hear(const char* call) {
    if (is_spared(call) || current->calls_left_-- != 0) return CUDA_SUCCESS;
    current->failed_call_ = call;
    if (current->fault_ == Fault::kOnce) return CUDA_ERROR_UNKNOWN;
    StandIn().lose_context(current->context_, CUDA_ERROR_LAUNCH_FAILED);
    return CUDA_ERROR_LAUNCH_FAILED;
  }

  static inline Trial* current = nullptr;

  CUcontext context_;
  const Fault fault_;
  int calls_left_;
  std::string failed_call_;
  std::string thrown_;
  std::mutex mutex_;
  std::string logged_;
};

Pool make_pool(Trial& step, const Device& device, const std::string& knobs = "limit=none",
               MemoryKind kind = MemoryKind::device) {
  return step([&] { return Pool(device, kind, fmt::format("{},{}", kPatient, knobs)); });
}

Queue make_queue(Trial& step, const Device& device) {
  return step([&] { return Queue(device); });
}

/// Writes the last byte, and reads it back.
void prove(Trial& step, const Queue& queue, void* memory, std::size_t size) {
  char* const last = static_cast<char*>(memory) + size - 1;
  char seen = 0;
  step([&] { queue.memset(last, 42, 1); });
  step([&] { queue.copy(&seen, last, 1); });
  step([&] { queue.synchronize(); });
  if (seen != 42) throw std::logic_error("a byte did not come back");
}

void open_a_device(Trial& step) {
  Trial::arm();
  const Device device = step([&] { return Device::wrap(Backend::cuda, step.context()); });
  step([&] { return device.name(); });
  step([&] { return device.memory_info(); });
  step([&] { return device.capabilities(MemoryScope::system); });
}

void stitch_and_trim(Trial& step) {
  const Device device = step.open();
  const Pool pool = make_pool(step, device, "limit=6M");
  const Queue queue = make_queue(step, device);
  std::array<void*, 3> blocks{};
  for (void*& block : blocks) block = step([&] { return pool.allocate(2 * kMiB, queue); });
  step([&] { pool.deallocate(blocks[0], queue); });
  step([&] { pool.deallocate(blocks[2], queue); });
  void* const stitched = step([&] { return pool.allocate(4 * kMiB, queue); });
  prove(step, queue, stitched, 4 * kMiB);
  step([&] { pool.deallocate(stitched, queue); });
  step([&] { pool.deallocate(blocks[1], queue); });
  step([&] { queue.synchronize(); });
  step([&] { return pool.trim(); });
}

void wait_for_a_busy_queue(Trial& step) {
  const Device device = step.open();
  const Pool pool = make_pool(step, device, "limit=4M,max_pending=0");
  const Queue busy = make_queue(step, device);
  const Queue taker = make_queue(step, device);
  std::optional<Gate> gate(std::in_place);
  void* const first = step([&] { return pool.allocate(4 * kMiB, busy); });
  step([&] { busy.submit(gate->task()); });
  step([&] { pool.deallocate(first, busy); });
  // A free whose event failed leaves nothing to wait for, so the host would wait for the work.
  if (!step.logged().empty()) gate.reset();
  void* const second = step([&] { return pool.allocate(4 * kMiB, taker); });
  gate.reset();
  step([&] { pool.record_use(second, busy); });
  prove(step, taker, second, kKiB);
  step([&] { pool.deallocate(second, taker); });
  void* const third = step([&] { return pool.allocate_sync(4 * kMiB); });
  step([&] { pool.deallocate_sync(third); });
}

void take_from_a_dropped_queue(Trial& step) {
  const Device device = step.open();
  const Pool pool = make_pool(step, device, "limit=2M");
  {
    const Queue dropped = make_queue(step, device);
    void* const block = step([&] { return pool.allocate(2 * kMiB, dropped); });
    step([&] { pool.deallocate(block, dropped); });
  }
  void* const block = step([&] { return pool.allocate_sync(2 * kMiB); });
  step([&] { pool.deallocate_sync(block); });
}

void use_a_pool(Trial& step, const std::string& knobs, MemoryKind kind = MemoryKind::device) {
  const Device device = step.open();
  const Pool pool = make_pool(step, device, knobs, kind);
  const Queue queue = make_queue(step, device);
  void* const block = step([&] { return pool.allocate(kKiB, queue); });
  prove(step, queue, block, kKiB);
  step([&] { pool.deallocate(block, queue); });
  step([&] { queue.synchronize(); });
  step([&] { return pool.trim(); });
}

void use_default_streams(Trial& step) {
  const Device device = step.open();
  const Pool pool = make_pool(step, device, "limit=2M");
  const Queue legacy = step([&] { return Queue::wrap(device, nullptr); });
  const Queue own = step([&] { return Queue::wrap(device, CU_STREAM_PER_THREAD); });
  void* block = step([&] { return pool.allocate(2 * kMiB, legacy); });
  step([&] { pool.record_use(block, own); });
  step([&] { pool.deallocate(block, legacy); });
  block = step([&] { return pool.allocate(2 * kMiB, own); });
  prove(step, own, block, kKiB);
  step([&] { pool.deallocate(block, own); });
}

void give_commands(Trial& step) {
  const Device device = step.open();
  const Pool pool = make_pool(step, device, "zero_init=true", MemoryKind::shared);
  const Queue queue = make_queue(step, device);
  const Queue follower = make_queue(step, device);
  void* const block = step([&] { return pool.allocate(3 * kKiB, queue); });
  step([&] { queue.advise(block, kKiB, Advice::prefer_host); });
  step([&] { queue.prefetch(block, kKiB); });
  for (const std::string_view pattern : {"ab", "abc", "abcd"}) {
    step([&] { queue.fill(block, pattern.data(), pattern.size(), 2 * pattern.size()); });
  }
  const Event event = step([&] { return queue.record(); });
  step([&] { follower.wait(event); });
  step([&] { event.synchronize(); });
  prove(step, follower, block, kKiB);
  step([&] { pool.deallocate(block, follower); });
  step([&] { follower.synchronize(); });
  step([&] { queue.synchronize(); });
}

void import_memory(Trial& step) {
  static std::array<char, 2 * kKiB> memory;
  const Device device = step.open();
  const HostImport first = step([&] { return HostImport(device, memory.data(), kKiB); });
  const HostImport wider = step([&] { return HostImport(device, &memory[1], kKiB); });
}

void map_memory(Trial& step) {
  const Device device = step.open();
  const Queue queue = make_queue(step, device);
  const AddressRange range = step([&] { return AddressRange(device, 2 * kMiB); });
  const PhysicalMemory memory = step([&] { return PhysicalMemory(device, 2 * kMiB); });
  Mapping mapping = step([&] { return Mapping(range, 0, memory); });
  mapping.record_use(queue);
  prove(step, queue, mapping.data(), kKiB);
  step([&] { mapping.set_access(AccessMode::read); });
  step([&] { return mapping.access(); });
  step([&] { mapping.unmap(); });

  GrowableBuffer buffer = step([&] { return GrowableBuffer(128 * kMiB, queue); });
  step([&] { buffer.resize(2 * kMiB); });
  step([&] { buffer.resize(70 * kMiB); });
  buffer.resize(kKiB);
  step([&] { buffer.shrink_to_fit(); });
}

/// The program's own calls, which never count. The graph is dropped at once.
class Capturing {
 public:
  explicit Capturing(const Queue& queue) : stream_(static_cast<CUstream>(queue.native())) {
    Trial::disarm();
    STREAMPOOL_CUDA_FUNCTION(driver_, cuStreamBeginCapture, 10010)
    (stream_, CU_STREAM_CAPTURE_MODE_GLOBAL);
    Trial::arm();
  }
  Capturing(const Capturing&) = delete;
  Capturing& operator=(const Capturing&) = delete;
  ~Capturing() { end(); }

  /// Whether the capture was valid.
  bool end() {
    Trial::disarm();
    CUgraph graph = nullptr;
    STREAMPOOL_CUDA_FUNCTION(driver_, cuStreamEndCapture, 10000)(stream_, &graph);
    if (graph != nullptr) STREAMPOOL_CUDA_FUNCTION(driver_, cuGraphDestroy, 10000)(graph);
    Trial::arm();
    return graph != nullptr;
  }

 private:
  const cuda::Driver& driver_ = cuda::Driver::get();
  CUstream stream_;
};

/// That thread keeps the pool for a moment after it has given the memory back.
bool is_dropping_a_graph() {
  return std::ranges::any_of(std::filesystem::directory_iterator("/proc/self/task"),
                             [](const std::filesystem::directory_entry& thread) {
                               std::string name;
                               std::ifstream(thread.path() / "comm") >> name;
                               return name == "streampool-drop";
                             });
}

void capture_a_graph(Trial& step) {
  const Device device = step.open();
  const Pool pool = make_pool(step, device);
  const Queue queue = make_queue(step, device);
  {
    std::optional<Capture> announcement;
    step([&] { announcement.emplace(device); });
    Capturing capturing(queue);
    for (int round = 0; round < 2; ++round) {
      void* const block = step([&] { return pool.allocate(kKiB, queue); });
      step([&] { queue.memset(block, 1, kKiB); });
      step([&] { pool.deallocate(block, queue); });
    }
    const bool is_valid = capturing.end();
    step([&] { queue.synchronize(); });
    if (!is_valid) throw std::logic_error("the capture was voided");
  }
  if (!eventually([&] { return pool.stats().allocated_bytes == 0 && !is_dropping_a_graph(); })) {
    throw std::logic_error("the graph's memory did not come back");
  }
}

struct Program {
  const char* name;
  void (*run)(Trial& step);
};

void PrintTo(const Program& program, std::ostream* stream) { *stream << program.name; }

const std::array kPrograms{
    Program{"opening", open_a_device},
    Program{"stitching", stitch_and_trim},
    Program{"waiting", wait_for_a_busy_queue},
    Program{"dropped_queue", take_from_a_dropped_queue},
    Program{"segments", [](Trial& step) { use_a_pool(step, "mapping=off"); }},
    Program{"single", [](Trial& step) { use_a_pool(step, "mapping=single"); }},
    Program{"unpooled", [](Trial& step) { use_a_pool(step, "pooling=false"); }},
    Program{"pinned", [](Trial& step) { use_a_pool(step, "initial_size=2M", MemoryKind::host); }},
    Program{"registered",
            [](Trial& step) { use_a_pool(step, "initial_size=16M", MemoryKind::host); }},
    Program{"read_only",
            [](Trial& step) { use_a_pool(step, "read_only=true", MemoryKind::shared); }},
    Program{"default_streams", use_default_streams},
    Program{"commands", give_commands},
    Program{"imports", import_memory},
    Program{"virtual_memory", map_memory},
    Program{"capture", capture_a_graph},
};

class CudaFaults : public CudaStandInTest, public testing::WithParamInterface<Program> {
 protected:
  /// The error that ended the program early, if one did.
  static std::string run(Trial& trial) {
    std::string ending;
    try {
      GetParam().run(trial);
    } catch (const Error& failure) {
      ending = failure.what();
    }
    Trial::disarm();
    return ending;
  }

  /// Ends the process, since what a lost context holds can never be given back.
  [[noreturn]] static void lose_at_each_call() {
    bool is_right = true;
    for (int call = 0;; ++call) {
      Trial trial(create_context().release(), Trial::Fault::kLoss, call);
      const std::string ending = run(trial);
      if (trial.failed_call().empty()) std::_Exit(is_right && call > 0 ? 0 : 1);
      const std::string reported = trial.thrown() + trial.logged() + ending;
      if (reported.find(" failed: CUDA_ERROR_LAUNCH_FAILED") != std::string::npos ||
          (reported.empty() && may_go_unreported(trial.failed_call()))) {
        continue;
      }
      fmt::print(stderr, "lost at call {}, {}: \"{}\"\n", call, trial.failed_call(), reported);
      is_right = false;
    }
  }
};

TEST_P(CudaFaults, AFailedCallIsNamedAndTheProgramGoesOnWithNothingLeaked) {
  for (int call = 0;; ++call) {
    const OwnedContext context = create_context();
    const stand_in::Objects before = StandIn().objects();
    Trial trial(context.get(), Trial::Fault::kOnce, call);
    const std::string ending = run(trial);
    const std::string& failed = trial.failed_call();
    const std::string reported = trial.thrown() + trial.logged();
    SCOPED_TRACE(fmt::format("call {}, {}; thrown: {} logged: {}", call, failed, trial.thrown(),
                             trial.logged()));

    EXPECT_EQ(ending, "");
    EXPECT_EQ(current_context(), nullptr);
    const bool may_stay = gives_back(failed) || (observes_work(failed) && !trial.logged().empty());
    if (!may_stay) {
      EXPECT_EQ(StandIn().objects(), before);
    }
    if (failed.empty()) {
      EXPECT_EQ(reported, "");
      EXPECT_GT(call, 0);
      break;
    }
    if (!reported.empty() || !may_go_unreported(failed)) {
      EXPECT_NE(reported.find(failed + " failed: CUDA_ERROR_UNKNOWN"), std::string::npos);
    }
  }
}

TEST_P(CudaFaults, ALostDeviceGivesErrorsAndNoHang) {
  testing::FLAGS_gtest_death_test_style = "threadsafe";
  EXPECT_EXIT(lose_at_each_call(), testing::ExitedWithCode(0), "");
}

using CudaLossDeathTest = CudaStandInTest;

TEST_F(CudaLossDeathTest, AnAllocationThatWaitsOnTheHostEndsWithTheError) {
  testing::FLAGS_gtest_death_test_style = "threadsafe";
  const auto lose_while_waiting = [] {
    static auto* const context = create_context().release();
    const Device device = Device::wrap(Backend::cuda, context);
    const Pool pool(device, fmt::format("{},limit=2M,max_pending=none", kPatient));
    const Queue busy(device);
    const Gate gate;
    void* const block = pool.allocate(2 * kMiB, busy);
    busy.submit(gate.task());
    pool.deallocate(block, busy);
    StandIn().intercept([](const char* call) {
      static int polls = 0;
      if (call == std::string_view("cuEventQuery") && ++polls == 100) {
        StandIn().lose_context(context, CUDA_ERROR_ILLEGAL_ADDRESS);
      }
      return CUDA_SUCCESS;
    });
    std::_Exit(pool.try_allocate(2 * kMiB, Queue(device)) == nullptr ? 0 : 1);
  };
  EXPECT_EXIT(lose_while_waiting(), testing::ExitedWithCode(0),
              "cuEventQuery failed: CUDA_ERROR_ILLEGAL_ADDRESS");
}

using CudaRefusals = CudaStandInTest;

TEST_F(CudaRefusals, ARefusedReservationGivesWayToASmallerOneOrToPlainMemory) {
  constexpr std::size_t kSize = 64 * kMiB;
  constexpr int kAll = 1'000'000;
  // The first reservations are the largest.
  static CUresult refusal = CUDA_SUCCESS;
  static int refusals_left = 0;
  const OwnedContext context = create_context();
  const Device device = Device::wrap(Backend::cuda, context.get());
  const Queue queue(device);
  for (const CUresult result :
       {CUDA_ERROR_OUT_OF_MEMORY, CUDA_ERROR_INVALID_VALUE, CUDA_ERROR_NOT_SUPPORTED}) {
    for (const int refusals : {3, kAll}) {
      SCOPED_TRACE(fmt::format("{} refusals with {}", refusals, static_cast<int>(result)));
      refusal = result;
      refusals_left = refusals;
      const std::size_t pages = StandIn().objects().pages;
      StandIn().intercept([](const char* call) {
        const bool is_refused =
            call == std::string_view("cuMemAddressReserve") && refusals_left-- > 0;
        return is_refused ? refusal : CUDA_SUCCESS;
      });
      const Pool pool(device);
      void* const block = pool.try_allocate(kSize, queue);
      StandIn().intercept(nullptr);
      ASSERT_NE(block, nullptr);
      EXPECT_LT(refusals_left, refusals);
      EXPECT_EQ(StandIn().objects().pages > pages, refusals != kAll);

      char seen = 0;
      char* const last = static_cast<char*>(block) + kSize - 1;
      queue.memset(last, 42, 1);
      queue.copy(&seen, last, 1);
      pool.deallocate(block, queue);
      queue.synchronize();
      EXPECT_EQ(seen, 42);
      EXPECT_EQ(pool.trim(), kSize);
    }
  }
}

TEST_F(CudaRefusals, AnUnmapThatFailsHalfwayIsFinishedLater) {
  const OwnedContext context = create_context();
  const Device device = Device::wrap(Backend::cuda, context.get());
  const Pool pool(device);
  const std::size_t pages = StandIn().objects().pages;
  pool.deallocate_sync(pool.allocate_sync(6 * kMiB));
  static int unmaps = 0;
  unmaps = 0;
  StandIn().intercept([](const char* call) {
    const bool fails = call == std::string_view("cuMemUnmap") && ++unmaps == 2;
    return fails ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
  });
  EXPECT_EQ(pool.trim(), 6 * kMiB);
  StandIn().intercept(nullptr);
  EXPECT_EQ(unmaps, 4);
  EXPECT_EQ(StandIn().objects().pages, pages);
  pool.deallocate_sync(pool.allocate_sync(6 * kMiB));
}

TEST_F(CudaRefusals, NoMemoryForAQueueAnEventOrAnImportIsOutOfMemory) {
  const OwnedContext context = create_context();
  const Device device = Device::wrap(Backend::cuda, context.get());
  const Queue queue(device);
  const std::array<char, kKiB> memory{};
  StandIn().intercept(
      [](const char* call) { return is_spared(call) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY; });
  EXPECT_THROW(Queue{device}, OutOfMemory);
  EXPECT_THROW(std::ignore = queue.record(), OutOfMemory);
  EXPECT_THROW(import_host_memory(device, memory.data(), memory.size()), OutOfMemory);
  StandIn().intercept(nullptr);
}

using CudaThreadFaults = CudaStandInTest;

TEST_F(CudaThreadFaults, TheThreadIsLeftAsFoundWhenItsStateCannotBeSet) {
  static std::string_view doomed;
  for (const std::string_view call : {"cuCtxPushCurrent", "cuThreadExchangeStreamCaptureMode"}) {
    doomed = call;
    const stand_in::Objects before = StandIn().objects();
    StandIn().intercept(
        [](const char* name) { return name == doomed ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS; });
    EXPECT_TRUE(fails_with(engine::Failure::Cause::kDriver, "cuMemAlloc",
                           [&] { backend->memory().allocate(kMiB); }));
    StandIn().intercept(nullptr);
    EXPECT_EQ(StandIn().objects(), before);
    EXPECT_EQ(current_context(), nullptr);
  }
}

INSTANTIATE_TEST_SUITE_P(, CudaFaults, testing::ValuesIn(kPrograms),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace streampool::test
