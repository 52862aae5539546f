#include "src/trace/player.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <string>

#include "src/trace/reader.hpp"
#include "streampool/streampool.hpp"
#include "test/trace/scratch_file.hpp"

namespace streampool::trace {
namespace {

constexpr std::size_t kBlock = std::size_t{64} << 20;

// "B" stands for the size of a block.
Trace recording(std::string rows) {
  for (std::size_t at = 0; (at = rows.find('B')) != std::string::npos;) {
    rows.replace(at, 1, std::to_string(kBlock));
  }
  return read_trace(
      test::scratch_file("op,id,bytes,queue,detail\nversion,,,,2\n" + rows + "end\n"));
}

std::size_t peak_blocks(const Trace& trace) {
  const Pool pool{Device(Backend::sim)};
  Player(trace, pool).play();
  return pool.stats().peak_reserved_bytes / kBlock;
}

std::size_t peak_blocks(const std::string& rows) { return peak_blocks(recording(rows)); }

TEST(Player, KeepsAFreePendingUntilALaterMarkIsDone) {
  EXPECT_EQ(peak_blocks("alloc,1,B,0\nfree,1,B,0\nalloc,2,B,1\n"), 2U);
  EXPECT_EQ(peak_blocks("alloc,1,B,0\nfree,1,B,0\nmark,1,,0\nalloc,2,B,1\n"), 2U);
  EXPECT_EQ(peak_blocks("alloc,1,B,0\nmark,1,,0\nfree,1,B,0\ndone,1\nalloc,2,B,1\n"), 2U);
  EXPECT_EQ(peak_blocks("alloc,1,B,0\nfree,1,B,0\nmark,1,,0\ndone,1\nalloc,2,B,1\n"), 1U);
}

TEST(Player, LeavesQueuesIdleOutsideARecording) {
  Trace trace = recording("alloc,1,B,0\nfree,1,B,0\nalloc,2,B,1\n");
  trace.is_recording = false;
  EXPECT_EQ(peak_blocks(trace), 1U);
}

TEST(Player, LetsTheQueueThatWaitedReuseABlock) {
  const std::string start = "alloc,1,B,0\nfree,1,B,0\nmark,1,,0\nwait,1,,1\n";
  EXPECT_EQ(peak_blocks(start + "alloc,2,B,1\n"), 1U);
  EXPECT_EQ(peak_blocks(start + "alloc,2,B,2\n"), 2U);
}

TEST(Player, HoldsABlockForTheWorkThatItsUsersHaveAtTheFree) {
  const std::string start = "alloc,1,B,0\nuse,1,,1\n";
  EXPECT_EQ(peak_blocks(start + "mark,1,,1\ndone,1\nfree,1,B,0\nalloc,2,B,0\n"), 2U);
  EXPECT_EQ(peak_blocks(start + "free,1,B,0\nmark,1,,1\ndone,1\nalloc,2,B,0\n"), 1U);
}

TEST(Player, MakesSynchronousCalls) {
  EXPECT_EQ(peak_blocks("alloc,1,B,0\nalloc,2,8,1\nfree,2,8,1\nfree,1,B,host\nalloc,2,B,1\n"), 1U);
  EXPECT_EQ(peak_blocks("alloc,1,B,0\nfree,1,B,host\nalloc,2,B,1\n"), 1U);
  EXPECT_EQ(peak_blocks("alloc,1,B,0\nfree,1,B,0\nalloc,2,B,host\n"), 2U);
}

TEST(Player, KeepsLaterFreesPendingAfterThePoolHasWaitedAtALimit) {
  EXPECT_EQ(peak_blocks("limit,,B\nalloc,1,B,0\nfree,1,B,0\nalloc,2,B,host\nlimit\n"
                        "free,2,B,0\nalloc,3,B,1\n"),
            2U);
}

TEST(Player, AlignsTagsTrimsAndLimits) {
  const Trace trace = recording(
      "alloc,1,300000,0\nalloc,2,300000,0,1048576\ntag,2,,,text: keys\n"
      "alloc,3,B,0\nfree,3,B,host\ntrim,,0\nlimit,,B\n");
  const Pool pool(Device(Backend::sim), "limit=1G");
  Player player(trace, pool);
  player.play();
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(player.block(1)) % 1048576, 0U);
  EXPECT_THAT(pool.snapshot().blocks, testing::Contains(testing::Field(&BlockInfo::tag, "keys")));
  EXPECT_LT(pool.stats().reserved_bytes, kBlock);
  EXPECT_EQ(pool.limit(), kBlock);

  player.rewind();
  EXPECT_EQ(pool.stats().allocated_bytes, 0U);
  EXPECT_EQ(pool.limit(), std::size_t{1} << 30);
}

TEST(Player, LeavesNothingBehindAfterAFailure) {
  const Trace trace = recording("alloc,1,B,0\nalloc,2,8,1\nfree,2,8,1\nalloc,2,B,0\n");
  const Pool pool(Device(Backend::sim), "limit=100M");
  EXPECT_THROW(Player(trace, pool).play(), OutOfMemory);
  pool.trim();
  EXPECT_EQ(pool.stats().reserved_bytes, 0U);
}

}  // namespace
}  // namespace streampool::trace
