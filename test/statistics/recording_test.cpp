// Recordings, and their replays on sim.
#include <sys/file.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <functional>
#include <random>
#include <sstream>
#include <thread>

#include "src/trace/player.hpp"
#include "src/trace/reader.hpp"
#include "test/statistics/fixture.hpp"
#include "test/support/gate.hpp"

namespace streampool::test {
namespace {

using testing::HasSubstr;

/// What a program's queues do. These have no work.
class Workload {
 public:
  virtual ~Workload() = default;

  virtual void after_step(const std::vector<Queue>& /*queues*/) {}
  virtual void wait(const std::vector<Queue>& /*queues*/, const std::function<void()>& call) {
    call();
  }
  virtual void finish() {}
};

/// For simulated queues, whose work stays pending until something waits for it.
class EmptyTasks : public Workload {
 public:
  void after_step(const std::vector<Queue>& queues) override {
    for (const Queue& queue : queues) queue.submit([] {});
  }
};

/// Keeps real queues behind the program, and lets their work end only between two of its calls.
/// Work that ends in the middle of one can move a block in the replay.
class GatedTasks : public Workload {
 public:
  void after_step(const std::vector<Queue>& queues) override {
    if (++steps_ % kStepsBehind == 0) wait(queues, [] {});
    stall(queues);
  }

  /// Lets all work end, unknown to the pool, and makes the call before the queues stall again.
  void wait(const std::vector<Queue>& queues, const std::function<void()>& call) override {
    std::vector<Event> ends;
    ends.reserve(queues.size());
    for (const Queue& queue : queues) ends.push_back(queue.record());
    gate_.open();
    // Pools learn nothing from a wrapped event.
    for (const Event& end : ends) Event::wrap(end.device(), end.native()).synchronize();
    call();
    gate_ = Gate();
    stall(queues);
  }

  void finish() override { gate_.open(); }

 private:
  static constexpr int kStepsBehind = 70;

  void stall(const std::vector<Queue>& queues) const {
    for (const Queue& queue : queues) queue.submit(gate_.task());
  }

  Gate gate_;
  int steps_ = 0;
};

class Recording : public OnSim {
 protected:
  Recording() {
    GTEST_FLAG_SET(death_test_style, "threadsafe");  // A fresh process, with no default pool yet.
    remove_all(folder);
    create_directories(folder);
  }

  [[nodiscard]] std::string knob(const std::string& name = "Run.csv") const {
    return "record=\"" + (folder / name).string() + "\",";
  }
  [[nodiscard]] std::string text(const std::string& name = "Run.csv") const {
    return (std::ostringstream() << std::ifstream(folder / name).rdbuf()).str();
  }

  void record_default_pool() const {
    setenv("STREAMPOOL_CONF", knob().c_str(), /*replace=*/1);
    for (int pair = 0; pair < 10000; ++pair) std::ignore = Buffer(1000, a);
  }

  PoolStats replay(std::size_t warnings = 0) {
    const trace::Trace trace = trace::read_trace(folder / "Run.csv");
    EXPECT_EQ(trace.warnings.size(), warnings);
    const Pool pool(device, trace.knobs);
    trace::Player player(trace, pool);
    player.play();
    return pool.stats();
  }

  /// Several queues that fall behind, wait for each other and catch up.
  static PoolStats run_program(const Pool& pool, unsigned seed, Workload&& work) {
    const std::vector queues{Queue(pool.device()), Queue(pool.device()), Queue(pool.device())};
    std::minstd_rand random(seed);
    const auto any_queue = [&]() -> const Queue& { return queues[random() % queues.size()]; };
    std::array<Buffer, 40> blocks;
    std::vector<Event> events{queues[0].record()};
    for (int step = 0; step < 1500; ++step) {
      Buffer& block = blocks.at(random() % blocks.size());
      const std::size_t size = (1 + (random() % 7)) << (8 + (random() % 13));
      block = random() % 20 == 0 ? Buffer::for_host(pool, size, any_queue())
                                 : Buffer(pool, size, any_queue());
      if (random() % 10 == 0) block.record_use(any_queue());
      if (random() % 10 == 0) events.push_back(any_queue().record());
      if (random() % 15 == 0) any_queue().wait(events.back());
      if (random() % 60 == 0) {
        const Event& recent = events[events.size() - 1 - (random() % 2 % events.size())];
        work.wait(queues, [&] { recent.synchronize(); });
      }
      if (random() % 200 == 0) work.wait(queues, [&] { any_queue().synchronize(); });
      if (random() % 500 == 0) pool.trim_to(pool.stats().reserved_bytes / 2);
      work.after_step(queues);
    }
    blocks = {};
    work.finish();
    for (const Queue& queue : queues) queue.synchronize();
    return pool.stats();
  }

  const std::filesystem::path folder =
      std::filesystem::path(testing::TempDir()) /
      testing::UnitTest::GetInstance()->current_test_info()->name();
};

TEST_F(Recording, WritesEachRowOfTheFormat) {
  {
    const Pool pool(device, knob() + "limit=8M");
    Buffer block(pool, kMebibyte, a, 4096);
    pool.set_tag(block.data(), "=SUM(A1), \"x\"");
    block.record_use(b);
    a.submit([] {});
    b.submit([] {});
    block.reset();
    b.wait(a);
    pool.deallocate_sync(pool.allocate_sync(100));
    a.synchronize();
    b.synchronize();
    pool.set_limit(no_limit);
    pool.trim();
  }
  EXPECT_THAT(text(), testing::MatchesRegex("op,id,bytes,queue,detail\n"
                                            "version,,,,3\n"
                                            "knobs,,,,\"mapping=on,limit=8388608\"\n"
                                            "alloc,[0-9]+,1048576,[0-9]+,4096\n"
                                            "tag,[0-9]+,,,\"text: =SUM.A1., \"\"x\"\"\"\n"
                                            "use,[0-9]+,,[0-9]+,\n"
                                            "free,[0-9]+,1048576,[0-9]+,\n"
                                            "mark,1,,[0-9]+,\n"
                                            "mark,2,,[0-9]+,\n"
                                            "wait,1,,[0-9]+,\n"
                                            "alloc,[0-9]+,100,host,\n"
                                            "free,[0-9]+,100,host,\n"
                                            "((mark,3,,[0-9]+|done,[13],,),\n){3}"
                                            "limit,,,,\n"
                                            "trim,,0,,\n"
                                            "end,,,,\n"));
  EXPECT_THAT(trace::read_trace(folder / "Run.csv").tags, testing::Contains("=SUM(A1), \"x\""));
}

// A replay records more events, which now and then changes a wait or how holes merge.
TEST_F(Recording, OfSimulatedQueuesAsARuleReplaysToTheSamePeak) {
  constexpr std::array kKnobs{"",
                              "",
                              "",
                              "mapping=off",
                              "release_threshold=32M",
                              "max_pending=16M",
                              "max_poolable_size=2M",
                              "limit=100M"};
  constexpr unsigned kPrograms = 32;
  unsigned exact = 0;
  for (unsigned seed = 0; seed < kPrograms; ++seed) {
    const char* const knobs = kKnobs.at(seed % kKnobs.size());
    const std::string name = std::to_string(seed) + ".csv";
    const PoolStats recorded =
        run_program(Pool(device, knob(name) + knobs), seed + 1, EmptyTasks());
    rename(folder / name, folder / "Run.csv");
    const PoolStats replayed = replay();
    EXPECT_EQ(replayed.allocations, recorded.allocations);
    EXPECT_NEAR(replayed.peak_reserved_bytes, recorded.peak_reserved_bytes,
                0.2 * static_cast<double>(recorded.peak_reserved_bytes))
        << knobs;
    if (replayed.peak_reserved_bytes == recorded.peak_reserved_bytes) ++exact;
  }
  EXPECT_GE(exact, kPrograms * 2 / 3);
}

TEST_F(Recording, OfRealQueuesReplaysToTheSamePeak) {
  for (const Backend backend : {Backend::host, Backend::cuda}) {
    if (backend_info(backend).device_count == 0) continue;
    const std::string name = std::string(to_string(backend)) + ".csv";
    const PoolStats recorded =
        run_program(Pool(Device(backend), knob(name) + "mapping=on"), 1, GatedTasks());
    rename(folder / name, folder / "Run.csv");
    EXPECT_THAT(text(), HasSubstr(",polled\n")) << name;
    const PoolStats replayed = replay();
    EXPECT_EQ(replayed.allocations, recorded.allocations) << name;
    EXPECT_EQ(replayed.peak_reserved_bytes, recorded.peak_reserved_bytes) << name;
  }
}

TEST_F(Recording, OfManyThreadsIsAValidTrace) {
  {
    const Device host(Backend::host);
    const Pool pool(host, knob());
    std::vector<std::jthread> threads;
    for (unsigned seed = 1; seed <= 3; ++seed) {
      threads.emplace_back([&, seed] { run_program(pool, seed, Workload()); });
    }
  }
  Queue(Device(Backend::host)).synchronize();
  EXPECT_EQ(replay().allocations, 4500U);
}

TEST_F(Recording, OfADefaultPoolEndsAtExit) {
  EXPECT_EXIT((record_default_pool(), std::exit(0)), testing::ExitedWithCode(0), "");
  EXPECT_EQ(replay().allocations, 10000U);
}

TEST_F(Recording, SurvivesACrashUpToTheCut) {
  EXPECT_EXIT((record_default_pool(), _exit(0)), testing::ExitedWithCode(0), "");
  EXPECT_THAT(replay(/*warnings=*/1).allocations,
              testing::AllOf(testing::Gt(8000), testing::Lt(10000)));
}

TEST_F(Recording, IsOnDiskUpToTheLastGrowthOrSynchronize) {
  const Pool pool(device, knob());
  Buffer buffer(pool, 1234, a);
  EXPECT_THAT(text(), HasSubstr("alloc,"));
  buffer.reset();
  a.synchronize();
  EXPECT_THAT(text(), HasSubstr("free,"));
}

TEST_F(Recording, NeverTakesTheFileOfAnotherPoolOrOneThatIsBeingRead) {
  std::ofstream(folder / "Run.csv") << "precious";
  std::FILE* const reader = std::fopen((folder / "Run.csv").c_str(), "r");
  ASSERT_EQ(flock(fileno(reader), LOCK_SH), 0);
  cycle(Pool(device, knob()), 111);
  cycle(Pool(device, knob()), 222);
  cycle(Pool(device, knob("%p.csv")), 333);
  std::fclose(reader);
  EXPECT_EQ(text(), "precious");
  EXPECT_THAT(text("Run.2.csv"), HasSubstr(",111,"));
  EXPECT_THAT(text("Run.3.csv"), HasSubstr(",222,"));
  EXPECT_THAT(text(std::to_string(getpid()) + ".csv"), HasSubstr(",333,"));
}

TEST_F(Recording, ThatCannotBeWrittenIsRefusedOrLoggedAndThePoolGoesOn) {
  EXPECT_TRUE(is_invalid("No such file", [&] { Pool(device, knob("missing/run.csv")); }));
  std::vector<std::string> messages;
  set_log_callback([&](std::string_view message) { messages.emplace_back(message); });
  cycle(Pool(device, "record=/dev/full"), 1000, 5000);
  set_log_callback({});
  EXPECT_THAT(messages, testing::ElementsAre(HasSubstr("recording stops: /dev/full")));
}

}  // namespace
}  // namespace streampool::test
