// Recordings, RMM's logs, and the stored sample of each format.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <fstream>
#include <iterator>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "src/trace/failures.hpp"
#include "src/trace/reader.hpp"
#include "test/trace/refusal.hpp"
#include "test/trace/scratch_file.hpp"

namespace streampool::trace {
namespace {

using test::scratch_file;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

constexpr const char* kVersion2 = "test/trace/samples/version_2.csv";
constexpr const char* kRmm = "test/trace/samples/rmm.csv";
constexpr const char* kStart = "op,id,bytes,queue,detail\nversion,,,,2\n";
constexpr const char* kRmmHeader = "Thread,Time,Action,Pointer,Size,Stream\n";

std::string content_of(const char* path) {
  std::ifstream file(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

Trace read_text(std::string_view content) { return read_trace(scratch_file(content)); }

Trace read_recording(const std::string& rows) { return read_text(kStart + rows + "end\n"); }

TEST(StoredSample, OfVersion1IsReadWhole) {
  const Trace expected{.operations = {{1048576, 0, 0, Action::alloc},
                                      {512, 1, 0, Action::alloc},
                                      {0, 2, 1, Action::alloc},
                                      {1048576, 0, 2, Action::free, true},
                                      {3000000, 0, 1, Action::alloc},
                                      {0, 2, 1, Action::free}},
                       .leftovers = {{3000000, 0, 1, Action::free}, {512, 1, 0, Action::free}},
                       .slot_count = 3,
                       .queue_count = 3,
                       .queue_labels = {0, 4, 3},
                       .peak_live_bytes = 3000512};
  EXPECT_EQ(read_trace("test/trace/samples/version_1.csv"), expected);
}

TEST(StoredSample, OfVersion2IsReadWhole) {
  const Trace expected{.is_recording = true,
                       .knobs = "limit=8589934592,mapping=off",
                       .operations = {{1048576, 0, 0, Action::alloc},
                                      {512, 1, kHost, Action::alloc, false, 12},
                                      {0, 0, 0, Action::tag},
                                      {0, 0, 1, Action::use},
                                      {1048576, 0, 0, Action::free},
                                      {0, 0, 0, Action::mark},
                                      {0, 1, 0, Action::mark},
                                      {0, 0, 1, Action::wait},
                                      {0, 1, 0, Action::done},
                                      {0, 1, 1, Action::mark},
                                      {3000000, 0, 1, Action::alloc},
                                      {1, 0, 0, Action::tag},
                                      {512, 1, kHost, Action::free},
                                      {4194304, 0, 0, Action::trim},
                                      {1073741824, 0, 0, Action::limit},
                                      {kNoLimit, 0, 0, Action::limit}},
                       .leftovers = {{3000000, 0, 1, Action::free}},
                       .tags = {"weights, \"layer\" 1", ""},
                       .slot_count = 2,
                       .mark_slot_count = 2,
                       .queue_count = 2,
                       .queue_labels = {2, 3},
                       .peak_live_bytes = 3000512};
  EXPECT_EQ(read_trace(kVersion2), expected);
}

TEST(StoredSample, OfRmmIsReadWhole) {
  const Trace trace = read_trace(kRmm);
  EXPECT_FALSE(trace.is_recording);
  EXPECT_THAT(trace.operations, ElementsAre(Operation{1048576, 0, 0, Action::alloc},
                                            Operation{512, 1, 1, Action::alloc},
                                            Operation{1048576, 0, 1, Action::free, true},
                                            Operation{3000000, 0, 0, Action::alloc}));
  EXPECT_THAT(trace.queue_labels, ElementsAre(0, 0x55d0c1a2b3c0));
  EXPECT_THAT(trace.warnings,
              ElementsAre(std::string(kRmm) + ": allocations that failed, and are left out: 1",
                          HasSubstr("from before the log began, which are left out: 1")));
}

TEST(Recording, SavedByASpreadsheetGivesTheCleanFilesResult) {
  const Trace clean = read_recording(
      "knobs,,,,\"capacity=1,mapping=off\"\nalloc,7,1024,host,512\ntag,7,,,text: a;b\nlimit\n");
  for (const char* saved : {
           "\xEF\xBB\xBFRun 4;;;;\r\n;;;;\r\nOP;Id;Bytes;Queue;Detail\r\nVersion;;;;2,00\r\n"
           "KNOBS;;;;capacity=1,mapping=off\r\n;;;;\r\nAlloc;7;1024;Host;512\r\n"
           "Tag;7;;;\"text: a;b\"\r\nLimit;;;;\r\nEnd;;;;\r\n;;;;",
           ",detail,op,id,bytes,queue\n0,2,version,,,\n1,\"capacity=1,mapping=off\",knobs\n"
           "2,512,\"alloc\",7.0,1024.0,\"host\"\n3,a;b,tag,7.0\n4,\"\",limit,\"\",\"\"\n5,,end,,,",
       }) {
    EXPECT_EQ(read_text(saved), clean) << saved;
  }
}

TEST(Recording, ChoiceOfIdsChangesNothing) {
  const auto with_id = [](const std::string& id) {
    return read_recording("alloc," + id + ",8,0\nmark," + id + ",,0\ndone," + id + "\n");
  };
  EXPECT_EQ(with_id("1000000000000000000"), with_id("1"));
}

TEST(Recording, CutAtAnyByteIsReadUpToItsLastWholeLine) {
  const std::string content = content_of(kVersion2);
  const std::vector<Operation> all = read_trace(kVersion2).operations;
  const std::size_t first = content.find("alloc,9");
  std::ptrdiff_t whole = 1;
  for (std::size_t cut = first; cut < content.find("end,") + 3; whole += content[cut++] == '\n') {
    for (const std::size_t padding : {0U, 100'000U}) {
      const Trace trace = read_text(content.substr(0, cut) + std::string(padding, '\0'));
      ASSERT_EQ(trace.operations, std::vector(all.begin(), all.begin() + whole)) << cut;
      ASSERT_THAT(trace.warnings, ElementsAre(HasSubstr("trace.csv: the recording has no end")));
    }
  }
  EXPECT_EQ(whole, std::ssize(all));
  EXPECT_THAT(read_text(content + std::string(9, '\0')).warnings, IsEmpty());
}

TEST(Recording, WithAStrayNulIsNotTakenForOneThatWasCut) {
  EXPECT_THAT(refusal(std::string(kStart) + "alloc,1,8,0\nfree" + '\0' + ",1,8,0\nend\n"),
              HasSubstr(":4: a NUL byte"));
}

TEST(Recording, NamesWhatIsWrongWithARow) {
  const std::pair<std::string, const char*> cases[] = {
      {"copy,1,,0", "unknown op \"copy\"; expected alloc, free, use"},
      {"version,,,,2", "the version must be the first row"},
      {"knobs,,,,limit=1G", "knobs may come only once, and before any block"},
      {"alloc,2,8,0,768", "the alignment 768 is not a power of two"},
      {"alloc,2,8,0,4194304", "the alignment 4194304 is not a power of two up to 2097152"},
      {"use,2,,0", "use of unknown id 2"},
      {"use,1,,host", "only alloc, free and fail can be on the host"},
      {"tag,2,,,x", "tag of unknown id 2"},
      {"tag,1,,,a\tb", R"(the tag "a\x09b" has a control character)"},
      {"mark,5,,1", "mark 5 is made again before it is done"},
      {"wait,1,,1", "wait of unknown mark 1"},
      {"done,5,,,seen", "the detail of done is polled or empty"},
      {"done,5,,,\x1B[2J", R"(the detail of done is polled or empty, not "\x1B[2J")"},
      {"done,6", "done of unknown mark 6"},
      {"trim", "the row \"trim\" has no value for bytes"},
      {"limit,4096", "the row \"limit,4096\" has a value for id, which limit does not take"},
  };
  for (const auto& [row, cause] : cases) {
    const std::string path = scratch_file(kStart + ("alloc,1,8,0\nmark,5,,0\n" + row) + "\nend\n");
    EXPECT_THAT(refusal_of_path(path), StartsWith(path + ":5: " + cause));
  }
}

TEST(Recording, DoneEndsTheEarlierMarksOfItsQueueAlone) {
  const std::string rows =
      std::string(kStart) + "alloc,1,8,0\nmark,1,,0\nmark,2,,1\nmark,3,,0\nmark,4,,0\ndone,3\n";
  EXPECT_THAT(refusal(rows + "wait,1,,1\n"), HasSubstr(":9: wait of unknown mark 1"));
  EXPECT_EQ(refusal(rows + "wait,2,,0\nwait,4,,1\nmark,1,,1\n"), "accepted");
}

TEST(Recording, MaySetOnlyKnobsThatAffectPlacement) {
  EXPECT_THAT(refusal(std::string(kStart) + "knobs,,,,limit=lots\n"),
              HasSubstr(":3: bad setting \"limit=lots\""));
  EXPECT_THAT(refusal(std::string(kStart) + "knobs,,,,record=notes.txt\n"),
              HasSubstr(":3: bad setting \"record=notes.txt\": only knobs that affect placement"));
}

TEST(Recording, WithoutAnAllocationIsRefused) {
  EXPECT_THAT(refusal(std::string(kStart) + "trim,,0\nend\n"), HasSubstr("no allocations"));
}

TEST(Recording, HasNothingAfterItsEnd) {
  EXPECT_THAT(refusal(std::string(kStart) + "alloc,1,8,0\nend\nfree,1,8,0"),
              HasSubstr(":5: the row \"free,1,8,0\" comes after the end"));
}

TEST(Recording, TakesAFileAtEachLimitAndRefusesOnePastIt) {
  const std::string start = std::string(kStart) + "alloc,1,8,0\n";
  const std::string content = start + "mark,1,,0\nmark,2,,0\ntag,1,,,a\ntag,1,,,b\ntag,1,,,a\n";
  EXPECT_EQ(refusal(content, {.live_marks = 2, .tags = 2}), "accepted");
  EXPECT_THAT(refusal(content, {.live_marks = 1}), HasSubstr(":5: more than 1 marks are live"));
  EXPECT_THAT(refusal(content, {.tags = 1}), HasSubstr(":7: more than 1 different tags"));
  const std::string longest_tag = start + "tag,1,,,text: " + std::string(256, 'x');
  EXPECT_EQ(refusal(longest_tag + "\n"), "accepted");
  EXPECT_THAT(refusal(longest_tag + "x\n"), HasSubstr("is longer than 256 bytes"));
}

TEST(StoredSample, OfVersion3IsReadWhole) {
  const Trace expected{
      .is_recording = true,
      .knobs = "mapping=on,limit=33554432",
      .operations = {{0, 1, 0, Action::at},
                     {12582912, 0, 0, Action::alloc},
                     {0, 0, 0, Action::tag},
                     {0, 2, 0, Action::at},
                     {8388608, 1, 0, Action::alloc},
                     {8388608, 2, 0, Action::alloc},
                     {0, 0, 0, Action::at},
                     {512, 3, kHost, Action::alloc},
                     {0, 1, 0, Action::at},
                     {16777216, 0, 0, Action::fail},
                     {8388608, 2, 0, Action::free}},
      .leftovers = {{12582912, 0, 0, Action::free},
                    {8388608, 1, 0, Action::free},
                    {512, 3, kHost, Action::free}},
      .tags = {"weights"},
      .sites = {{},
                {"/srv/job/train.py:12 in load", "weights = load(path, \"float32\")"},
                {"<stdin>:1 in <module>"}},
      .rooms = {33554432},
      .slot_count = 4,
      .queue_count = 1,
      .queue_labels = {0},
      .peak_live_bytes = 29360640};
  EXPECT_EQ(read_trace("test/trace/samples/version_3.csv"), expected);
}

constexpr const char* kStartOf3 = "op,id,bytes,queue,detail\nversion,,,,3\n";

TEST(Version3, TakesOnlyWhatAPausedPoolDoes) {
  const std::string paused = std::string(kStartOf3) + "alloc,1,8,0\npause,,,,Drop\n";
  EXPECT_EQ(refusal(paused + "free,1,8,0\nresume\nalloc,1,8,0\npause\nend\n"), "accepted");
  EXPECT_THAT(refusal(paused + "alloc,2,8,0\nend\n"), HasSubstr("alloc while the pool is paused"));
  EXPECT_THAT(refusal(paused + "fail,,8,0\nend\n"), HasSubstr("fail while the pool is paused"));
  EXPECT_THAT(refusal(paused + "pause\nend\n"), HasSubstr("is paused already"));
}

TEST(Version3, NamesWhatIsWrongWithARow) {
  const std::pair<std::string, const char*> cases[] = {
      {"at,2", "at of unknown site 2"},
      {"source,2,,,x", "source of unknown site 2"},
      {"source,1,,,y", "site 1 has its source already"},
      {"site,1,,,b.py:1", "site 1 is described again"},
      {"site,2,,,text:", "site 2 has no place"},
      {"site,2,,,a\tb", R"(the place "a\x09b" has a control character)"},
      {"fail,,,0", "the row \"fail,,,0\" has no value for bytes"},
      {"fail,7,8,0", "the row \"fail,7,8,0\" has a value for id"},
      {"fail,,18446744073709551615,0", "fail of 18446744073709551615 bytes makes more than"},
      {"pause,,,,keep", "the detail of pause is drop or empty, not \"keep\""},
      {"resume", "resume of a pool that is not paused"},
      {"idle", "idle must come before any block"},
  };
  for (const auto& [row, cause] : cases) {
    EXPECT_THAT(
        refusal(kStartOf3 + ("site,1,,,a.py:1\nsource,1,,,x\nalloc,1,8,0\n" + row) + "\nend\n"),
        HasSubstr(std::string(":6: ") + cause));
  }
  EXPECT_THAT(refusal(std::string(kStartOf3) + "site,1,,,a\nsite,2,,,b\n", {.sites = 1}),
              HasSubstr(":4: more than 1 sites"));
  EXPECT_THAT(refusal(std::string(kStart) + "fail,,8,0\n"),
              HasSubstr("the op fail needs version 3"));
}

TEST(Version3, MayHaveIdleQueuesOrOnlyAFailure) {
  EXPECT_EQ(read_text(std::string(kStartOf3) + "idle\nalloc,1,8,0\nend\n"),
            read_text("op,id,bytes,queue\nalloc,1,8,0\n"));
  EXPECT_THAT(read_text(std::string(kStartOf3) + "fail,,8,host\nend\n").rooms,
              ElementsAre(std::nullopt));
}

TEST(FailedRequests, LeaveOutThoseThatWereOnlyATry) {
  const auto live_at_each = [](const std::string& rows) {
    std::vector<std::uint64_t> live;
    for (const FailedRequest& failure :
         failed_requests(read_text(kStartOf3 + ("alloc,1,100,0\n" + rows) + "end\n"))) {
      live.push_back(failure.live_bytes);
    }
    return live;
  };
  EXPECT_THAT(live_at_each("fail,,8,0\ntrim,,0\nalloc,2,8,0\n"), IsEmpty());
  EXPECT_THAT(live_at_each("fail,,8,0\nfree,1,100,0\nfail,,8,0\n"), ElementsAre(0));
  EXPECT_THAT(live_at_each("fail,,8,0\nfree,1,100,0\nalloc,2,8,0\n"), ElementsAre(100));
  EXPECT_THAT(live_at_each("fail,,8,0\nalloc,2,4,0\nfail,,8,0\nalloc,3,8,1\n"),
              ElementsAre(100, 104));
}

TEST(FailedRequests, SayHowMuchMoreTheyNeeded) {
  FailedRequest failure{.bytes = 8, .live_bytes = 100};
  EXPECT_EQ(failure.describe_need(), "it needed at least 108 B in all");
  failure.room = 104;
  EXPECT_THAT(failure.describe_need(), StartsWith("it needed at least 4 B more than the 104 B"));
  failure.room = 110;
  EXPECT_THAT(failure.describe_need(), StartsWith("it needed up to 8 B more than the 110 B"));
}

TEST(Version, IsOneWithoutAVersionRow) {
  const Trace clean = read_text("op,id,bytes,queue\nalloc,1,8,0\n");
  EXPECT_EQ(read_text("op,id,bytes,queue,detail\nalloc,1,8,0,my note"), clean);
  EXPECT_EQ(read_text("op,id,bytes,queue,detail\nversion,,,,1\nalloc,1,8,0"), clean);
  EXPECT_THAT(refusal("op,id,bytes,queue,detail\nmark,1,,0,\n"),
              HasSubstr(":2: the op mark needs version 2"));
}

TEST(Version, ThatIsNewerIsRefusedByName) {
  EXPECT_THAT(refusal("op,id,bytes,queue,detail,more\nversion,,,,4,x\nnovelty\n"),
              HasSubstr(":2: format version 4 needs a newer streampool"));
}

TEST(RmmLog, TakesEveryVersionsNullAndColumns) {
  const Trace clean = read_text("op,id,bytes,queue\nalloc,1,8,0\nfree,1,8,0\n");
  EXPECT_EQ(read_text("Time,Action,Pointer,Size,Stream\n1:02,allocate,0x0,0,0x0\n"
                      "1:02,allocate,0xa00,8,0x0\n1:03,free,0xa00,8,(nil)\n"),
            clean);
  EXPECT_EQ(read_text("\xEF\xBB\xBFTHREAD;TIME;ACTION;POINTER;SIZE;STREAM\r\n"
                      "1;15:02,0;Allocate;\"0xA00\";8;0\r\n;;;;;\r\n1;15:02,1;Free;0xa00;8;0"),
            clean);
}

TEST(RmmLog, TakesDeallocateForFree) {
  const std::string start = std::string(kRmmHeader) + "1,1634567890.1,allocate,0xa00,8,0x5f0\n";
  const Trace clean = read_text("op,id,bytes,queue\nalloc,1,8,0x5f0\nfree,1,8,0x5f0\n");
  EXPECT_EQ(read_text(start + "1,1634567890.2,deallocate,0xa00,8,0x5f0\n"), clean);
  EXPECT_EQ(read_text(start + "1,1634567890.2, Deallocate ,0xa00,8,0x5f0"), clean);
}

TEST(RmmLog, UsesTheAllocationsSizeWhereAFreeGivesAnother) {
  const Trace trace =
      read_text(std::string(kRmmHeader) + "1,t,allocate,0xa,8,0\n1,t,free,0xa,0,0\n");
  EXPECT_EQ(trace.operations.back(), (Operation{8, 0, 0, Action::free}));
  EXPECT_THAT(trace.warnings, ElementsAre(HasSubstr("another size")));
}

TEST(RmmLog, LeavesOutALastLineThatIsCut) {
  const std::string start = std::string(kRmmHeader) + "1,t,allocate,0xa00,8,0x5f0\n";
  const std::string last = "1,t,allocate,0xb00,16,0x5f0";
  for (std::size_t cut = 1; cut < last.size(); ++cut) {
    const Trace trace = read_text(start + last.substr(0, cut));
    EXPECT_EQ(trace.operations.size(), 1U) << cut;
    EXPECT_THAT(trace.warnings, ElementsAre(HasSubstr("cut short")));
  }
  EXPECT_EQ(read_text(start + last).operations.size(), 2U);
}

TEST(RmmLog, NamesWhatIsWrong) {
  EXPECT_THAT(refusal(std::string(kRmmHeader) + "1,t,resize,0xa,8,0\n"),
              HasSubstr(":2: unknown action \"resize\""));
  EXPECT_THAT(refusal("Thread,Time,Action,Pointer,Size\n"), HasSubstr("lacks the column stream"));
  EXPECT_THAT(refusal("1,t,allocate,0xa,8,0\n"), HasSubstr("has no header action,pointer,size"));
}

}  // namespace
}  // namespace streampool::trace
