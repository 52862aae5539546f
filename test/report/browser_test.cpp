// The command's pages, as a real browser reads and lays them out.
#include "test/report/browser.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <memory>
#include <string>
#include <system_error>
#include <vector>

#include "test/cli/run_program.hpp"
#include "test/trace/scratch_file.hpp"

namespace streampool::test {
namespace {

using Json = nlohmann::json;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr std::uint64_t kMiB = 1 << 20;
constexpr const char* kBundledTrace = "bench/traces/bert_serve_streams.csv";

std::string recording(const std::string& rows, int version = 2) {
  return "op,id,bytes,queue,detail\nversion,,,," + std::to_string(version) + "\n" + rows +
         "end,,,,\n";
}

class PageInBrowser : public testing::Test {
 protected:
  static void TearDownTestSuite() { browser.reset(); }

  void SetUp() override {
    try {
      if (!browser) browser = std::make_unique<Browser>();
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::no_such_file_or_directory) throw;
      GTEST_SKIP() << "chromium is not installed";
    }
  }

  /// Every page must also stand alone.
  static Outcome show(const std::string& trace, const std::string& conf = "", int exit_code = 0) {
    static int count = 0;
    const std::string page = testing::TempDir() + std::to_string(++count) + ".html";
    Outcome outcome = run_streampool({"report", trace, "-o", page, "--conf", conf});
    EXPECT_EQ(outcome.exit_code, exit_code) << outcome.err;
    browser->open(page);
    EXPECT_THAT(texts("script, img, iframe, link, [src], [href]"), IsEmpty());
    EXPECT_THAT(browser->requests(), ElementsAre(EndsWith(page)));
    EXPECT_THAT(browser->complaints(), IsEmpty());
    return outcome;
  }

  static Json each(const std::string& selector, const std::string& expression) {
    return browser->evaluate("[...document.querySelectorAll('" + selector + "')].map(node => " +
                             expression + ")");
  }

  static std::vector<std::string> texts(const std::string& selector) {
    return each(selector, "node.textContent");
  }

  static std::uint64_t figure(const std::string& id) {
    return each("#" + id, "Number(node.value)").at(0);
  }

  /// The part of the heap's map that the selected shapes cover on the screen.
  static double share_of_map(const std::string& selector) {
    const auto area = [](const std::string& shapes) {
      double sum = 0;
      for (const double part :
           each("#heap " + shapes, "node.getBBox().width * node.getBBox().height")) {
        sum += part;
      }
      return sum;
    };
    return area(selector) / area("rect");
  }

  static inline std::unique_ptr<Browser> browser;
};

TEST_F(PageInBrowser, HasTheFiguresOfAReplay) {
  const Json replay =
      Json::parse(run_streampool({"replay", kBundledTrace, "--backend", "sim", "--json"}).out);
  show(kBundledTrace);
  EXPECT_EQ(figure("ops"), replay.at("ops"));
  EXPECT_EQ(figure("queue_count"), replay.at("queues"));
  EXPECT_EQ(figure("peak_live_bytes"), replay.at("peak_live_bytes"));
  EXPECT_EQ(figure("peak_reserved_bytes"), replay.at("peak_reserved_bytes"));
  EXPECT_EQ(figure("device_bytes"), replay.at("sim_memory_bytes"));
  EXPECT_EQ(figure("driver_calls"), replay.at("first_pass_driver_calls"));
  EXPECT_EQ(static_cast<double>(figure("estimated_driver_ns")) / 1e6,
            replay.at("first_pass_estimated_driver_ms"));
  EXPECT_THAT(texts(".badge"), ElementsAre("simulated"));
}

TEST_F(PageInBrowser, SaysWhetherTheCallsDieDown) {
  std::string rows;
  for (int pair = 0; pair < 8; ++pair) {
    rows += "alloc,1,1048576,0,\nfree,1,1048576,0,\nmark,1,,0,\ndone,1,,,\n";
  }
  // The trim that ends a recording is no call of its work.
  const std::string trace = scratch_file(recording(rows + "trim,,0,,\n"));
  show(trace);
  EXPECT_THAT(texts("#dying_down"),
              ElementsAre(HasSubstr("die down. The second half of the trace makes 0 of")));
  show(trace, "pooling=false");
  EXPECT_THAT(texts("#dying_down b"), ElementsAre("The calls do not die down."));
  EXPECT_EQ(figure("estimated_driver_ns"), 8 * 77'000);
  EXPECT_THAT(texts("#driver title").back(), EndsWith("16 calls\nan estimated 0.62 ms"));
}

TEST_F(PageInBrowser, FitsAPhoneAndFollowsTheColourScheme) {
  show(kBundledTrace);
  browser->call("Emulation.setDeviceMetricsOverride",
                {{"width", 360}, {"height", 740}, {"deviceScaleFactor", 1}, {"mobile", true}});
  EXPECT_EQ(browser->evaluate("document.documentElement.scrollWidth"), 360);
  browser->call("Emulation.clearDeviceMetricsOverride");

  const auto background = [](const char* media, const char* scheme) {
    const Json feature = {{"name", "prefers-color-scheme"}, {"value", scheme}};
    browser->call("Emulation.setEmulatedMedia",
                  {{"media", media}, {"features", Json::array({feature})}});
    return each("body", "getComputedStyle(node).backgroundColor");
  };
  const Json light = background("screen", "light");
  EXPECT_NE(background("screen", "dark"), light);
  EXPECT_EQ(background("print", "dark"), light);
  browser->call("Emulation.setEmulatedMedia");
}

TEST_F(PageInBrowser, DrawsTheHeapToScaleAndNamesQueuesAsTheTraceDoes) {
  show(
      scratch_file(recording("alloc,1,25165824,70,\n"
                             "tag,1,,,text: weights\n"
                             "alloc,2,8388608,70,\n"
                             "free,2,8388608,70,\n"
                             "alloc,3,33554432,5,\n"
                             "tag,3,,,text: cache\n")));
  EXPECT_EQ(figure("peak_reserved_bytes"), 64 * kMiB);
  EXPECT_EQ(figure("peak_pending_bytes"), 8 * kMiB);
  EXPECT_NEAR(share_of_map(".pending"), 8.0 / 64, 0.005);
  EXPECT_NEAR(share_of_map(".tag0 rect"), 32.0 / 64, 0.005);
  EXPECT_NEAR(share_of_map(".tag1 rect"), 24.0 / 64, 0.005);
  EXPECT_THAT(texts("#tags tbody th"), ElementsAre("cache", "weights"));
  EXPECT_THAT(texts("#queues tbody th"), ElementsAre("5", "70"));
  EXPECT_THAT(texts("#queues tbody td:nth-child(3)"), ElementsAre("32.00 MiB", "24.00 MiB"));
  EXPECT_THAT(texts("#queues tbody td:nth-child(4)"), ElementsAre("–", "8.00 MiB"));
  EXPECT_THAT(texts("#buckets tbody th"), ElementsAre("8 MiB", "32 MiB"));
}

TEST_F(PageInBrowser, DrawsAStitchedBlockWhereItsPiecesLie) {
  show(scratch_file(
      "op,id,bytes,queue\n"
      "alloc,1,33554432,0\nalloc,2,33554432,0\nalloc,3,33554432,0\nalloc,4,33554432,0\n"
      "free,1,33554432,0\nfree,3,33554432,0\nalloc,5,67108864,0\n"));
  EXPECT_NEAR(share_of_map(".stitched"), 0.5, 0.005);
  const auto piece = HasSubstr("stitched block of 64.00 MiB in 2 pieces");
  EXPECT_THAT(texts("#heap title"), ElementsAre(piece, Not(piece), piece, Not(piece)));
}

TEST_F(PageInBrowser, ShowsTagsAndFileNamesAsText) {
  const std::string markup = "</title></svg><img src=a.png><script>1</script>&amp;'";
  const std::string name = "<img src=b.png>\"&lt;";
  show(scratch_file(recording("alloc,1,6291456,0,\ntag,1,,,text: " + markup +
                              "\nalloc,2,4194304,0,\ntag,2,,,\"text: \"\" onclick=\"\"{}\"\n"
                              "alloc,3,2097152,0,\ntag,3,,,text: caf\xE9 权重\n"),
                    name + "\xFF.csv"));
  EXPECT_THAT(texts("#tags tbody th"), ElementsAre(markup, "\" onclick=\"{}", "caf\\xE9 权重"));
  EXPECT_THAT(texts("#heap title"), Contains(testing::StartsWith(markup)));
  EXPECT_THAT(texts("#heap span"), Contains("\" onclick=\"{}"));
  EXPECT_THAT(texts("h1"), ElementsAre(name + "\\xFF.csv"));
  EXPECT_THAT(texts("head title"), ElementsAre(testing::StartsWith(name)));
}

TEST_F(PageInBrowser, ShowsTheRunUpToWhereMemoryRanOut) {
  const std::string trace = scratch_file(recording(
      "knobs,,,,limit=16777216\nalloc,1,12582912,0,\nalloc,2,12582912,0,\nalloc,3,256,0,\n"));
  const Outcome outcome = show(trace, "", 1);
  EXPECT_THAT(texts("#out_of_memory h2"), ElementsAre("Out of memory at operation 2"));
  EXPECT_THAT(outcome.err, HasSubstr(texts("#out_of_memory pre").at(0)));
  EXPECT_EQ(figure("peak_live_bytes"), 12 * kMiB);
  EXPECT_THAT(texts("#heap title"), Contains(HasSubstr("12.00 MiB live")));

  show(trace, "limit=32M");
  EXPECT_THAT(texts("#out_of_memory"), IsEmpty());
}

TEST_F(PageInBrowser, OpensWithTheLineThatHeldTheMostWhenARequestFailed) {
  const Outcome outcome = show(scratch_file(recording(
      "site,1,,,/home/a.py:3 in load\nsource,1,,,weights = load()\nsite,2,,,/home/a.py:9 in step\n"
      "source,2,,,losses.append(loss)\nat,1,,,\n"
      "alloc,9,67108864,0,\nfree,9,67108864,0,\n"  // The peak is not the moment that matters.
      "alloc,1,12582912,0,\nat,2,,,\nalloc,2,12582912,0,\nalloc,3,25165824,0,\ntag,3,,,mine\n"
      "at,1,,,\nfail,,33554432,0,67108864\nfree,3,25165824,0,\n",
      3)));
  EXPECT_THAT(outcome.err, HasSubstr("ran out of memory"));
  EXPECT_THAT(texts("#largest_holder .source"), ElementsAre("losses.append(loss)"));
  EXPECT_THAT(texts("#largest_holder p"),
              ElementsAre(HasSubstr("36.00 MiB in 2 blocks, which is 75%")));
  EXPECT_LT(each("#largest_holder", "node.getBoundingClientRect().bottom").at(0), 300);
  EXPECT_THAT(texts("#failed_request"),
              ElementsAre(AllOf(HasSubstr("at least 16.00 MiB more than the 64.00 MiB"),
                                HasSubstr("a.py:3 in load"))));
  EXPECT_THAT(texts("#sites .place"), ElementsAre("/home/a.py:9 in step", "/home/a.py:3 in load"));
  EXPECT_THAT(texts("#tags tbody th"), ElementsAre("mine", "no tag"));
  EXPECT_THAT(texts("#heap .tag11 title"), ElementsAre(testing::StartsWith("a.py:3 in load\n")));
}

TEST_F(PageInBrowser, TheFreesOfAProgramThatDiedAreNoPeakOfPendingMemory) {
  const std::string rows =
      "alloc,1,4194304,0,\nalloc,2,12582912,0,\nfree,1,4194304,0,\nfail,,33554432,0,16777216\n"
      "free,2,12582912,0,\n";
  show(scratch_file(recording(rows, 3)));
  EXPECT_EQ(figure("peak_pending_bytes"), 4 * kMiB);
  show(scratch_file(recording(rows + "alloc,3,512,0,\n", 3)));
  EXPECT_EQ(figure("peak_pending_bytes"), 16 * kMiB);
}

TEST_F(PageInBrowser, ReachesARecordedFailureThoughTheReplayWouldRunOutSooner) {
  show(scratch_file(recording(
      "knobs,,,,limit=16777216\nalloc,1,12582912,0,\nalloc,2,12582912,0,\nfail,,512,0,\n", 3)));
  EXPECT_THAT(texts("#failed_request data"), ElementsAre("512 B"));
  EXPECT_THAT(texts(".warning"), ElementsAre(HasSubstr("shown with no limit")));
}

TEST_F(PageInBrowser, ShowsLinesAsTextAndTheBlocksThatKeepPages) {
  const std::string markup = "</code></title><img src=a.png><script>1</script>&amp;'";
  show(scratch_file(recording("site,1,,," + markup + "\nsource,1,,," + markup +
                                  "\nat,1,,,\nalloc,1,524288,0,\nfail,,4194304,0,2097152\n",
                              3)));
  EXPECT_THAT(texts(".place"), AllOf(testing::SizeIs(4), testing::Each(markup)));
  EXPECT_THAT(texts(".source"), AllOf(testing::SizeIs(4), testing::Each(markup)));
  EXPECT_THAT(texts("#keepers td"), ElementsAre("1.50 MiB", "512.00 KiB", "1"));
}

TEST_F(PageInBrowser, SaysThatAnEmptyTraceIsEmpty) {
  show(scratch_file("op,id,bytes,queue\n"));
  EXPECT_THAT(texts("#empty"), ElementsAre("This trace allocates no memory."));
  EXPECT_EQ(figure("peak_reserved_bytes"), 0);
  EXPECT_THAT(texts("section"), IsEmpty());
}

TEST_F(PageInBrowser, WarnsOfARecordingThatWasCutShort) {
  const Outcome outcome =
      show(scratch_file("op,id,bytes,queue,detail\nversion,,,,2\nalloc,1,512,0,\nalloc,2,10"));
  EXPECT_THAT(outcome.err, HasSubstr(texts(".warning").at(0)));
  EXPECT_EQ(figure("peak_live_bytes"), 512);
}

}  // namespace
}  // namespace streampool::test
