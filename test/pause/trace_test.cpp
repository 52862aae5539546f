// Pauses in recordings, and in their replays.
#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <tuple>
#include <vector>

#include "src/trace/measure.hpp"
#include "src/trace/player.hpp"
#include "src/trace/reader.hpp"
#include "src/trace/tuner.hpp"
#include "streampool/streampool.hpp"
#include "test/support/on_backend.hpp"

namespace streampool::test {
namespace {

using trace::Action;

class RecordedPauses : public testing::Test {
 protected:
  // The recording ends while its pool is paused.
  RecordedPauses() {
    const std::string path =
        testing::TempDir() + "/" + testing::UnitTest::GetInstance()->current_test_info()->name();
    std::filesystem::remove(path);
    const Queue queue(device);
    const Pool pool(device, "record=\"" + path + "\"");
    const Buffer kept(pool, 30 * kMebibyte, queue);
    Buffer freed(pool, 50 * kMebibyte, queue);
    Buffer later;
    pool.set_pause_callbacks({}, [&] { later = Buffer(pool, 70 * kMebibyte, queue); });
    pool.pause();
    pool.pause();
    freed.reset();
    device.synchronize();
    pool.resume();
    pool.pause(PauseMode::drop);
    stats = pool.stats();
    paused_bytes = pool.paused_bytes();
    recording = trace::read_trace(path);
  }

  const Device device{Backend::sim};
  PoolStats stats;
  std::size_t paused_bytes = 0;
  trace::Trace recording;
};

TEST_F(RecordedPauses, HaveARowForEachChange) {
  std::vector<std::tuple<Action, std::size_t>> rows;
  for (const trace::Operation& row : recording.operations) {
    if (row.action == Action::pause || row.action == Action::resume) {
      rows.emplace_back(row.action, row.bytes);
    }
  }
  EXPECT_EQ(rows, (decltype(rows){{Action::pause, 0}, {Action::resume, 0}, {Action::pause, 1}}));
}

TEST_F(RecordedPauses, ReplayToTheSameState) {
  const Pool pool(device, recording.knobs);
  trace::Player player(recording, pool);
  player.play();
  EXPECT_EQ(pool.stats(), stats);
  EXPECT_EQ(pool.paused_bytes(), paused_bytes);
}

TEST_F(RecordedPauses, ReplayAgainAndAgainWhetherOrNotThePoolCanPause) {
  for (const char* knobs : {"mapping=on", "mapping=off", "max_poolable_size=1M"}) {
    const trace::Measurement measured = trace::measure(recording, Pool(device, knobs));
    EXPECT_GE(measured.peak_reserved_bytes, 100 * kMebibyte) << knobs;
  }
}

TEST_F(RecordedPauses, AreTunedOnlyWithKnobsThatAllowThem) {
  trace::Trials trials(recording, {}, std::nullopt);
  ASSERT_TRUE(trace::tune(trials, [](std::string_view /*goal*/) {}).has_value());
  for (const trace::Trial& trial : trials.all_that_fit()) {
    EXPECT_NO_THROW(Pool(device, trial.conf).pause()) << trial.conf;
  }
}

}  // namespace
}  // namespace streampool::test
