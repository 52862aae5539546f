// Call sites, and what the out-of-memory message says of whose memory it is.
#include <array>
#include <filesystem>
#include <thread>

#include "src/trace/failures.hpp"
#include "src/trace/reader.hpp"
#include "streampool/adapter_support.hpp"
#include "streampool/call_sites.h"
#include "test/statistics/fixture.hpp"

namespace streampool::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

thread_local CallSiteId current_site = no_call_site;

class CallSites : public OnSim {
 protected:
  CallSites() {
    current_site = no_call_site;
    set_call_site_callback([] { return current_site; });
  }
  ~CallSites() override { set_call_site_callback(nullptr); }

  [[nodiscard]] Buffer allocate_at(CallSiteId site, const Pool& pool, std::size_t size) const {
    current_site = site;
    return {pool, size, a};
  }

  const CallSiteId load = register_call_site("train.py:3 in load", "  weights = load(\"a,b\")\n");
  const CallSiteId step = register_call_site("train.py:9 in step");
};

TEST_F(CallSites, AreKnownByTheirTextsWhichStayOnOneShortLine) {
  EXPECT_EQ(register_call_site("train.py:9 in step"), step);
  EXPECT_NE(register_call_site("train.py:9 in step", "edited()"), step);
  EXPECT_EQ(call_site(load).source, "weights = load(\"a,b\")");
  EXPECT_EQ(call_site(register_call_site("a\nb\x1B")).place, "a b");
  EXPECT_EQ(call_site(no_call_site).place, "");
  EXPECT_EQ(call_site(UINT32_MAX).place, "");
  EXPECT_THROW(register_call_site(" \t"), Error);

  std::string accents;
  while (accents.size() < 400) accents += "é";
  const CallSite cut = call_site(register_call_site(accents + ":7", accents));
  EXPECT_EQ(cut.place, "..." + accents.substr(0, 250) + ":7");
  EXPECT_EQ(cut.source, accents.substr(0, 252) + "...");
}

TEST_F(CallSites, StayWithEachBlockBesideItsTagUnderEveryAdaptor) {
  for (const char* knobs : {"", "debug=true", "pooling=false", "zero_init=true,max_idle=0"}) {
    SCOPED_TRACE(knobs);
    const Pool pool(Device(Backend::host), knobs);
    const Queue queue(pool.device());
    for (const std::size_t size : {std::size_t{100}, 3 * kMebibyte}) {
      // The same memory comes back from the cache each time.
      for (const CallSiteId site : {load, no_call_site, step}) {
        current_site = site;
        const Buffer block(pool, size, queue);
        pool.set_tag(block.data(), "mine");
        EXPECT_EQ(call_site_of(static_cast<char*>(block.data()) + 99), site);
        EXPECT_THAT(to_leak_list(pool.snapshot()), HasSubstr(": mine\n"));
      }
    }
  }
  EXPECT_EQ(call_site_of(&load), no_call_site);
}

TEST_F(CallSites, AreOfTheAllocatingThreadAndOfPoolsMadeWhileThereIsACallback) {
  const Pool pool(device);
  current_site = load;
  Buffer other;
  std::thread([&] { other = allocate_at(step, pool, 100); }).join();
  EXPECT_EQ(call_site_of(other.data()), step);
  EXPECT_EQ(call_site_of(allocate_at(UINT32_MAX, pool, 100).data()), no_call_site);

  set_call_site_callback(nullptr);
  EXPECT_EQ(call_site_of(allocate_at(load, pool, 100).data()), no_call_site);
  const Pool earlier(device, "limit=2M");
  set_call_site_callback([]() -> CallSiteId { std::abort(); });
  EXPECT_THAT(failure_of(earlier, 4 * kMebibyte, a), Not(HasSubstr("lines that hold")));
  EXPECT_EQ(failure_of(earlier, 100, a), "it fitted");
}

TEST_F(CallSites, AreTheSameThroughTheCApi) {
  std::uint32_t site = 0;
  ASSERT_EQ(streampool_register_call_site("train.py:9 in step", nullptr, &site),
            STREAMPOOL_SUCCESS);
  EXPECT_EQ(site, step);
  const Buffer block = allocate_at(load, Pool(device), 100);
  ASSERT_EQ(streampool_call_site_of(block.data(), &site), STREAMPOOL_SUCCESS);
  const char* place = nullptr;
  const char* source = nullptr;
  ASSERT_EQ(streampool_call_site(site, &place, &source), STREAMPOOL_SUCCESS);
  EXPECT_STREQ(place, "train.py:3 in load");
  EXPECT_STREQ(source, "weights = load(\"a,b\")");
  EXPECT_EQ(streampool_register_call_site(nullptr, "", &site), STREAMPOOL_ERROR_INVALID_ARGUMENT);
}

TEST_F(CallSites, ThatHoldTheMostAreInTheOutOfMemoryMessage) {
  const Pool pool(device, "limit=64M");
  const std::array blocks{
      allocate_at(step, pool, 12 * kMebibyte), allocate_at(load, pool, 16 * kMebibyte),
      allocate_at(no_call_site, pool, 14 * kMebibyte), allocate_at(load, pool, 16 * kMebibyte)};
  current_site = step;
  EXPECT_THAT(failure_of(pool, 30 * kMebibyte, a),
              AllOf(HasSubstr("(30.0 MiB) at train.py:9 in step\n"),
                    HasSubstr("  lines that hold the most:\n"
                              "    32.0 MiB in 2 blocks, from train.py:3 in load: weights = "
                              "load(\"a,b\")\n"
                              "    14.0 MiB in 1 block, from no known line\n"
                              "    12.0 MiB in 1 block, from train.py:9 in step\n"
                              "  what would help: free at least 24.0 MiB of live blocks")));
}

TEST_F(CallSites, OfBlocksThatKeepPagesAreInTheOutOfMemoryMessage) {
  const Pool pool(device, "limit=8M");
  std::vector<Buffer> blocks;
  blocks.reserve(16);
  // A page each: a small survivor, and three neighbours that go.
  for (int block = 0; block < 16; ++block) {
    blocks.push_back(allocate_at(block % 4 == 0 ? step : load, pool, kMebibyte / 2));
  }
  for (Buffer& block : blocks) {
    call_site_of(block.data()) == load ? block.reset() : pool.set_tag(block.data(), "log");
  }
  EXPECT_THAT(failure_of(pool, 4 * kMebibyte, a),
              HasSubstr("  blocks that keep pages from going back:\n"
                        "    6.0 MiB is free around 2.0 MiB in 4 blocks of \"log\", from "
                        "train.py:9 in step\n"));
}

TEST_F(CallSites, OfPoolsUnderOneBudgetAreListedTogether) {
  const Budget budget(32 * kMebibyte);
  const Buffer elsewhere = allocate_at(load, Pool(device, budget), 30 * kMebibyte);
  EXPECT_THAT(failure_of(Pool(device, budget), 12 * kMebibyte, a),
              AllOf(HasSubstr("30.0 MiB in 1 block, from train.py:3"),
                    HasSubstr("free at least 10.0 MiB of live blocks")));
  EXPECT_THAT(failure_of(Pool(device, budget, "limit=1M"), 12 * kMebibyte, a),
              Not(HasSubstr("30.0 MiB in 1 block")));
}

TEST_F(CallSites, InGraphMemoryAreThoseOfItsLiveBlocks) {
  const Pool pool(device, "limit=64M");
  std::optional<GraphMemory> memory(pool);
  current_site = load;
  pool.deallocate(memory->allocate(60 * kMebibyte, a), a);
  current_site = step;
  void* const block = memory->allocate(4 * kMebibyte, a);
  EXPECT_EQ(call_site_of(block), step);
  EXPECT_THAT(failure_of(pool, 30 * kMebibyte, a),
              AllOf(HasSubstr("graph memory holds 60.0 MiB, with 4.0 MiB in live blocks"),
                    HasSubstr("most:\n    4.0 MiB in 1 block, from train.py:9 in step\n  what"),
                    HasSubstr("have graph memory hold at least 26.0 MiB less"),
                    Not(HasSubstr("free at least"))));

  // Once nothing holds the memory, its block is an ordinary one.
  memory.reset();
  a.synchronize();
  EXPECT_THAT(failure_of(pool, 62 * kMebibyte, a),
              AllOf(HasSubstr("free at least 2.0 MiB of live blocks;"), Not(HasSubstr("holds"))));
  pool.deallocate(block, a);
}

TEST_F(CallSites, OutOfMemoryAdviceCountsOnlyWhatAFreeBringsBack) {
  const Pool pool(device, "limit=64M");
  const GraphMemory memory(pool);
  pool.deallocate(memory.allocate(24 * kMebibyte, a), a);
  const Buffer plain(pool, 20 * kMebibyte, a);
  const Buffer withheld(pool, 20 * kMebibyte, a);
  pool.set_tag(withheld.data(), detail::kWithheldTag);
  EXPECT_THAT(failure_of(pool, 12 * kMebibyte, a),
              AllOf(HasSubstr("MemPools keep 20.0 MiB of freed blocks"),
                    HasSubstr("free at least 12.0 MiB of live blocks outside graph memory; or "),
                    HasSubstr("or drop the MemPools")));
  EXPECT_THAT(failure_of(pool, 30 * kMebibyte, a),
              HasSubstr("what would help: give up at least 30.0 MiB in all"));
}

TEST_F(CallSites, AndTheRequestThatFailedAreRecorded) {
  const std::string path = testing::TempDir() + "sites.csv";
  std::filesystem::remove(path);
  const Pool pool(device, "limit=32M,record=\"" + path + '"');
  const Buffer block = allocate_at(load, pool, 20 * kMebibyte);
  int tries = 0;
  pool.set_out_of_memory_handler([&](std::size_t) { return ++tries < 3; });
  current_site = step;
  EXPECT_THROW(std::ignore = pool.allocate(16 * kMebibyte, a), OutOfMemory);

  // The row is in the file though the pool lives on.
  const trace::Trace trace = trace::read_trace(path);
  EXPECT_THAT(trace.sites,
              testing::ElementsAre(trace::Site(),
                                   trace::Site{"train.py:3 in load", "weights = load(\"a,b\")"},
                                   trace::Site{"train.py:9 in step", ""}));
  EXPECT_EQ(trace.rooms.size(), 1);
  const trace::FailedRequest failure = trace::failed_requests(trace).at(0);
  EXPECT_EQ(failure.bytes, 16 * kMebibyte);
  EXPECT_EQ(failure.shortfall(), 4 * kMebibyte);
  EXPECT_EQ(failure.site.place, "train.py:9 in step");
}

}  // namespace
}  // namespace streampool::test
