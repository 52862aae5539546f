// What the command does to files.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include "test/cli/run_program.hpp"
#include "test/trace/scratch_file.hpp"

namespace streampool::test {
namespace {

namespace fs = std::filesystem;
using testing::EndsWith;
using testing::HasSubstr;

constexpr const char* kTrace = "op,id,bytes,queue\nalloc,1,512,0\n";

std::string content_of(const std::string& path) {
  std::ifstream file(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

TEST(ReportCommand, KeepsTheOldPageOnBadInput) {
  const std::string page = scratch_file("old", "page.html");
  const std::string good = scratch_file(kTrace, "good.csv");
  const std::string bad = scratch_file("op,id,bytes,queue\nfree,1,512,0\n", "bad.csv");
  EXPECT_EQ(run_streampool({"report", bad, "-o", page}).exit_code, 2);
  EXPECT_EQ(run_streampool({"report", "missing.csv", "-o", page}).exit_code, 2);
  EXPECT_EQ(run_streampool({"report", good, "-o", page, "--conf", "limt=1G"}).exit_code, 2);
  EXPECT_EQ(content_of(page), "old");
}

TEST(ReportCommand, KeepsTheOldPageAndLeavesNoDraftIfAWriteFails) {
  const std::string folder = testing::TempDir() + "small";
  fs::create_directory(folder);
  const std::string page = scratch_file("old", "small/page.html");
  const Outcome outcome = run_program({"sh", "-c", "ulimit -f 2; exec \"$@\"", "sh", kCommand,
                                       "report", scratch_file(kTrace), "-o", page});
  EXPECT_EQ(outcome.exit_code, 3);
  EXPECT_THAT(outcome.err, HasSubstr("cannot write " + page + ": File too large"));
  EXPECT_EQ(content_of(page), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
}

TEST(ReportCommand, GrowsTheDeviceUnlessItsSizeIsGiven) {
  // 100 GiB once the knob has rounded them up, though the live bytes are few.
  std::string rows = "op,id,bytes,queue\n";
  for (int block = 0; block < 51'200; ++block) rows += "alloc," + std::to_string(block) + ",1,0\n";
  const std::string page = scratch_file("old", "page.html");
  std::vector<std::string> command = {"report", scratch_file(rows), "-o",
                                      page,     "--conf",           "min_bucket_size=2M"};
  EXPECT_EQ(run_streampool(command).exit_code, 0);
  EXPECT_THAT(content_of(page), HasSubstr(">160.00 GiB</data>"));
  command.insert(command.end(), {"--sim-memory", "1G"});
  EXPECT_EQ(run_streampool(command).exit_code, 1);
  EXPECT_THAT(content_of(page), HasSubstr("Out of memory at operation 513"));
}

TEST(ReportCommand, ShowsOverflowOnlyIfThereWasSome) {
  const std::string trace = scratch_file("op,id,bytes,queue\nalloc,1,6291456,0\n");
  const std::string page = scratch_file("old", "page.html");
  const auto report_with = [&](const std::string& knobs) {
    EXPECT_EQ(run_streampool({"report", trace, "-o", page, "--conf", knobs}).exit_code, 0);
    return content_of(page);
  };
  EXPECT_THAT(report_with("limit=4M,overflow=1G"),
              HasSubstr(R"(id="peak_overflow_bytes" value="6291456")"));
  EXPECT_THAT(report_with("overflow=1G"), testing::Not(HasSubstr("peak_overflow_bytes")));
}

TEST(ReportCommand, NeverOverwritesTheTrace) {
  const std::string trace = scratch_file(kTrace, "precious.csv");
  fs::create_symlink(trace, trace + ".soft");
  fs::create_hard_link(trace, trace + ".hard");
  for (const std::string& output : {trace, trace + ".soft", trace + ".hard"}) {
    const Outcome outcome = run_streampool({"report", trace, "-o", output});
    EXPECT_EQ(outcome.exit_code, 2);
    EXPECT_THAT(outcome.err, HasSubstr("would overwrite the trace"));
    EXPECT_EQ(content_of(output), kTrace);
  }
}

TEST(ReportCommand, NeedsAFileToWrite) {
  const std::string trace = scratch_file(kTrace);
  EXPECT_EQ(run_streampool({"report", trace}).exit_code, 2);
  EXPECT_EQ(run_streampool({"report", trace, "-o", ""}).exit_code, 2);
  EXPECT_EQ(run_streampool({"report", trace, "-o", testing::TempDir()}).exit_code, 2);
  EXPECT_THAT(run_streampool({"report", trace, "-o", testing::TempDir() + "no/page.html"}).err,
              HasSubstr("no/page.html: No such file or directory"));
}

TEST(ReportCommand, ReplacesAPageThroughALinkAndKeepsItsMode) {
  const std::string page = scratch_file("old", "private.html");
  const fs::perms mode = fs::perms::owner_read | fs::perms::owner_write | fs::perms::group_read;
  fs::permissions(page, mode);
  fs::create_symlink("private.html", page + ".link");
  EXPECT_EQ(run_streampool({"report", scratch_file(kTrace), "-o", page + ".link"}).exit_code, 0);
  EXPECT_THAT(content_of(page), EndsWith("</html>\n"));
  EXPECT_EQ(fs::status(page).permissions(), mode);
}

TEST(ReportCommand, AddsToALogBehindStdout) {
  const std::string log = scratch_file("yesterday\n", "log");
  const Outcome outcome =
      run_program({"sh", "-c", R"({ "$@" && echo after; } >>"$0")", log, kCommand, "report",
                   scratch_file(kTrace), "-o", "/dev/stdout"});
  EXPECT_EQ(outcome.exit_code, 0) << outcome.err;
  EXPECT_TRUE(content_of(log).starts_with("yesterday\n<"));
  EXPECT_TRUE(content_of(log).ends_with("</html>\nafter\n"));
}

TEST(ReportCommand, WritesIntoAPipe) {
  const Outcome outcome = run_program({"sh", "-c", "\"$@\" | cat", "sh", kCommand, "report",
                                       scratch_file(kTrace), "-o", "/dev/stdout"});
  EXPECT_THAT(outcome.out, EndsWith("</html>\n")) << outcome.err;
}

}  // namespace
}  // namespace streampool::test
