#include "src/trace/reader.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <string>
#include <string_view>

#include "test/trace/refusal.hpp"
#include "test/trace/scratch_file.hpp"

namespace streampool::trace {
namespace {

using test::scratch_file;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

constexpr const char* kHeader = "op,id,bytes,queue\n";

Trace read_rows(const std::string& rows) { return read_trace(scratch_file(kHeader + rows)); }

std::string repeat(std::string_view text, std::size_t count) {
  std::string repeated;
  while (count-- > 0) {
    repeated += text;
  }
  return repeated;
}

TEST(Reader, MapsLabelsToDenseIndices) {
  const Trace trace = read_rows(
      "alloc,1000000000000000000,100,18446744073709551615\n"
      "alloc,7,30,5\n"
      "free,1000000000000000000,100,5\n"
      "alloc,1000000000000000000,0,5\n"
      "free,7,30,5\n");
  EXPECT_THAT(trace.operations, ElementsAre(Operation{100, 0, 0, Action::alloc, false},
                                            Operation{30, 1, 1, Action::alloc, false},
                                            Operation{100, 0, 1, Action::free, true},
                                            Operation{0, 0, 1, Action::alloc, false},
                                            Operation{30, 1, 1, Action::free, false}));
  EXPECT_THAT(trace.leftovers, ElementsAre(Operation{0, 0, 1, Action::free, false}));
  EXPECT_EQ(trace.slot_count, 2U);
  EXPECT_EQ(trace.queue_count, 2U);
  EXPECT_THAT(trace.queue_labels, ElementsAre(18446744073709551615U, 5));
  EXPECT_EQ(trace.peak_live_bytes, 130U);
}

TEST(Reader, ChoiceOfIdsChangesNothing) {
  EXPECT_EQ(read_rows("alloc,1,10,0\nalloc,2,20,1\nalloc,3,30,0\n"),
            read_rows("alloc,900,10,0\nalloc,5,20,1\nalloc,77,30,0\n"));
}

// Some padding puts a CRLF across the end of the read buffer, whatever the buffer's size.
TEST(Reader, CountsLinesAcrossBufferEnds) {
  const std::string pairs = repeat("alloc,1,8,0\r\nfree,1,8,0\r\n", 6000);
  for (std::size_t padding = 0; padding < 25; ++padding) {
    EXPECT_THAT(refusal(std::string(padding, ' ') + kHeader + pairs + "oops,1,8,0"),
                HasSubstr(":12002: unknown op"));
  }
}

struct Spelling {
  const char* name;
  const char* content;
};

class SavedFile : public testing::TestWithParam<Spelling> {};

TEST_P(SavedFile, GivesTheCleanFilesResult) {
  const Trace clean = read_rows("alloc,1,1024,0\nfree,1,1024,2\n");
  EXPECT_EQ(read_trace(scratch_file(GetParam().content)), clean);
}

constexpr Spelling kSpellings[] = {
    {"ByteOrderMark", "\xEF\xBB\xBF\"op\",id,bytes,queue\nalloc,1,1024,0\nfree,1,1024,2\n"},
    {"CrLf", "op,id,bytes,queue\r\nalloc,1,1024,0\r\nfree,1,1024,2\r\n"},
    {"Cr", "op,id,bytes,queue\ralloc,1,1024,0\rfree,1,1024,2\r"},
    {"NoFinalNewline", "op,id,bytes,queue\nalloc,1,1024,0\nfree,1,1024,2"},
    {"Semicolons", "sep=;\nop;id;bytes;queue\nalloc;1;1024;0\nfree;1;1024,00;2\n"},
    {"Tabs", "op\tid\tnote\tbytes\tqueue\nalloc\t1\t\t1024\t0\n\"free\"\t1\tx\t\"1024\"\t2\n"},
    {"Quotes", "\"op\",\"id\",bytes,queue\n\"alloc\",\"1\", \" 1024\" ,0\nfree,1,1024,\"2\""},
    {"LetterCase", "OP,Id,Bytes,QUEUE\nAlloc,1,1024,0\nFREE,1,1024,2\n"},
    {"ColumnOrder", "queue,bytes,op,id\n0,1024,alloc,1\n2,1024,free,1\n"},
    {"Spaces", " op , id,bytes ,queue \nalloc, 1, 1024\xC2\xA0, 0\n  free ,1,1024,\t2 \n"},
    {"BlankRows", "\n,,,\nop,id,bytes,queue\n\nalloc,1,1024,0\n,,,\n \nfree,1,1024,2\n\n"},
    {"Titles", "My 5\" run, free\n\nid: 4,,,\nop,id,bytes,queue\nalloc,1,1024,0\nfree,1,1024,2\n"},
    {"TrailingDelimiters", "op,id,bytes,queue,\nalloc,1,1024,0,,\nfree,1,1024,2,\n"},
    {"OtherColumns", ",op,id,bytes,queue,note\n0,alloc,1,1024,0,\"a,\nb\"\n1,free,1,1024,2\n"},
    {"ExponentWithEveryDigit", "op,id,bytes,queue\nalloc,1,1.024E+03,0E+00\nfree,1,1.02400e3,2\n"},
    {"Numbers", "op,id,bytes,queue\nalloc,0x7fFF0,1024.0,0\nfree,524272,+01024,2.00\n"},
};

INSTANTIATE_TEST_SUITE_P(Reader, SavedFile, testing::ValuesIn(kSpellings),
                         [](const auto& info) { return info.param.name; });

struct BadRow {
  const char* name;
  const char* row;
  const char* cause;
};

class BadThirdLine : public testing::TestWithParam<BadRow> {};

TEST_P(BadThirdLine, IsNamedWithFileLineAndCause) {
  const std::string path = scratch_file(std::string(kHeader) + "alloc,1,64,0\n" + GetParam().row);
  EXPECT_THAT(refusal_of_path(path), StartsWith(path + ":3: " + GetParam().cause));
}

constexpr BadRow kBadRows[] = {
    {"UnknownOp", "realloc,1,64,0", "unknown op \"realloc\""},
    {"UnknownId", "free,2,64,0", "free of unknown id 2"},
    {"LiveId", "alloc,1,64,0", "alloc of id 1, which is still live"},
    {"OtherSize", "free,1,65,0", "free of id 1 gives 65 bytes, but its alloc gave 64"},
    {"NegativeSize", "alloc,2,-5,0", "bytes \"-5\" is negative"},
    {"NegativeQueue", "alloc,2,5,-1", "queue \"-1\" is negative"},
    {"Overflow", "alloc,18446744073709551616,5,0", "id \"18446744073709551616\" does not fit"},
    {"LiveOverflow", "alloc,2,18446744073709551615,0", "alloc of 18446744073709551615 bytes makes"},
    {"Scientific", "alloc,2,1.23E+09,0", "bytes \"1.23E+09\" is in scientific notation"},
    {"ScientificFraction", "alloc,2,1.25E+01,0", "bytes \"1.25E+01\" is in scientific notation"},
    {"QuotedThousands", "alloc,2,\"1,024\",0", "bytes \"1,024\" has a fraction or a thousands"},
    {"PointThousands", "alloc,2,1.000,0", "bytes \"1.000\" has a fraction or a thousands"},
    {"BareThousands", "alloc,2,1,024,0", "the row \"alloc,2,1,024,0\" has 5 fields"},
    {"Unit", "alloc,2,4 KiB,0", "bytes \"4 KiB\" is not a plain whole number"},
    {"Word", "alloc,\x1B\xFF,4,0", R"(id "\x1B\xFF" is not a number)"},
    {"ShortRow", "alloc,2,64", "the row \"alloc,2,64\" has no value for queue"},
    {"EmptyField", "alloc,2,,0", "the row \"alloc,2,,0\" has no value for bytes"},
    {"StrayQuote", "alloc,2,6\"4,0", "a quote in the middle of a field"},
    {"OpenQuote", "alloc,2,\"64,0", "the quote that opens in line 3 is not closed"},
};

INSTANTIATE_TEST_SUITE_P(Reader, BadThirdLine, testing::ValuesIn(kBadRows),
                         [](const auto& info) { return info.param.name; });

TEST(Reader, NamesADoubleFree) {
  EXPECT_THAT(refusal(std::string(kHeader) + "alloc,1,8,0\nfree,1,8,0\nfree,1,8,0\n"),
              HasSubstr(":4: free of unknown id 1: it was never allocated, or is already freed"));
}

TEST(Reader, NamesABadHeader) {
  EXPECT_THAT(refusal("op;id;size;queue\n"), HasSubstr("lacks the column bytes"));
  EXPECT_THAT(refusal("op,id,bytes,queue,ID\n"),
              HasSubstr(":1: the header has the column id twice"));
  EXPECT_THAT(refusal("alloc,1,8,0\n"),
              HasSubstr(":1: the operation \"alloc,1,8,0\" has no header"));
  EXPECT_THAT(refusal(repeat("prose\n", 100)), HasSubstr(":21: no header op,id,bytes,queue"));
}

TEST(Reader, NamesAFileThatHoldsNoTrace) {
  EXPECT_THAT(refusal(""), HasSubstr("trace.csv: the file is empty"));
  EXPECT_THAT(refusal(kHeader), HasSubstr("no operations"));
  EXPECT_THAT(refusal({"\xFF\xFEo\0p\0", 6}), HasSubstr(":1: a NUL byte, as in UTF-16"));
  EXPECT_THAT(refusal_of_path(testing::TempDir()), HasSubstr("Is a directory"));
  EXPECT_EQ(refusal_of_path("absent.csv"), "absent.csv: cannot be read: No such file or directory");
}

TEST(Reader, TakesAFileAtEachLimitAndRefusesOnePastIt) {
  const std::string content = std::string(kHeader) + "alloc,1,60,0\nalloc,2,40,1\n";
  EXPECT_EQ(
      refusal(content,
              {.line_bytes = 17, .lines = 3, .live_blocks = 2, .queues = 2, .live_bytes = 100}),
      "accepted");
  EXPECT_THAT(refusal(content, {.line_bytes = 16}), HasSubstr(":1: the line is longer than 16"));
  EXPECT_THAT(refusal(content, {.lines = 2}), HasSubstr(":3: the file has more than 2 lines"));
  EXPECT_THAT(refusal(content, {.live_blocks = 1}), HasSubstr(":3: more than 1 blocks are live"));
  EXPECT_THAT(refusal(content, {.queues = 1}), HasSubstr(":3: queue 1 makes more than 1 queues"));
  EXPECT_THAT(refusal(content, {.live_bytes = 99}), HasSubstr(":3: alloc of 40 bytes makes more"));
}

TEST(Reader, BoundsWhatOneRowCanHold) {
  EXPECT_THAT(refusal(kHeader + std::string(1'000'000, '7')),
              HasSubstr(":2: the line is longer than 4096 bytes"));
  EXPECT_THAT(refusal(std::string(kHeader) + '"' + std::string(1'000'000, '\n')),
              HasSubstr(":4098: the quote that opens in line 2 is not closed"));
}

}  // namespace
}  // namespace streampool::trace
