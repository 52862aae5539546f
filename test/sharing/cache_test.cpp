// What an ImportCache keeps, and when it lets go.
#include <gmock/gmock.h>

#include <chrono>
#include <functional>
#include <future>
#include <optional>
#include <thread>

#include "pool/heap/region_map.hpp"
#include "test/sharing/fixture.hpp"
#include "test/support/driver_usage.hpp"
#include "test/support/refusals.hpp"

namespace streampool::test {
namespace {

using std::to_string;

constexpr std::size_t kPage = 2 * kMebibyte;

class ImportCaches : public SharingFixture {
 protected:
  /// Where the block was, in an import that has been closed.
  static const std::byte* pass_through(ImportCache& cache, const std::string& exported) {
    return ImportedBlock(cache, exported).data<std::byte>();
  }
  static bool is_mapped(const void* imported) {
    return engine::RegionMap::find(reinterpret_cast<engine::Address>(imported)).has_value();
  }
  static std::string export_from(Peer& peer, const char* knobs, std::uint64_t word) {
    return from_hex(peer.ask("export", static_cast<int>(GetParam()), knobs, word));
  }
  static bool comes_true(const std::function<bool()>& condition) {
    for (int tries = 0; tries < 10'000 && !condition(); ++tries) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return condition();
  }
};
INSTANTIATE_TEST_SUITE_P(Backends, ImportCaches, all_backends(), OnBackend::name);

using ImportCachesOnHost = ImportCaches;
INSTANTIATE_TEST_SUITE_P(Backends, ImportCachesOnHost, testing::Values(Backend::host),
                         OnBackend::name);

TEST_P(ImportCaches, ImportAgainWithNoAnswerFromTheExporter) {
  ImportCache cache;
  Peer peer;
  const std::string exported = export_from(peer, "mapping=on", 42);
  const void* const first = pass_through(cache, exported);
  peer.stop();
  const ImportedBlock again(cache, exported);
  peer.resume();
  EXPECT_EQ(again.data(), first);
  EXPECT_EQ(read_word(Queue(device()), again.data(), 0), stored(42));
}

TEST_P(ImportCaches, ServeLaterBlocksFromThePagesThatTheyHave) {
  const Queue queue(device());
  const Pool pool(device(), "mapping=on");
  ImportCache cache;
  std::byte* const whole = allocate(pool, 8 * kPage);
  const std::byte* const start = pass_through(cache, export_block(whole));
  EXPECT_FALSE(pointer_info(start));
  pool.deallocate_sync(whole);
  for (std::uint64_t word = 1; word <= 5; ++word) {
    std::byte* const part = allocate(pool, 3 * kMebibyte);
    write_word(queue, part, 8, word);
    const ImportedBlock import(cache, export_block(part));
    EXPECT_EQ(import.data(), start + (part - whole));
    EXPECT_EQ(import.size(), 3 * kMebibyte);
    EXPECT_EQ(read_word(queue, import.data(), 8), stored(word));
  }
}

TEST_P(ImportCaches, DropASpanThatALargerOneCovers) {
  const Pool pool(device(), "mapping=on");
  ImportCache cache;
  pool.deallocate_sync(allocate(pool, 4 * kPage));
  void* const part = allocate(pool, kPage);
  const void* const covered = pass_through(cache, export_block(part));
  pool.deallocate_sync(part);
  EXPECT_TRUE(is_mapped(pass_through(cache, export_block(allocate(pool, 4 * kPage)))));
  EXPECT_FALSE(is_mapped(covered));
}

TEST_P(ImportCaches, LetGoOfJustThePagesThatATrimGivesBack) {
  for (const char* const mode : {"mapping=on", "mapping=single"}) {
    const Pool pool(device(), mode);
    ImportCache cache;
    const std::array blocks{allocate(pool, kPage), allocate(pool, 2 * kPage),
                            allocate(pool, kPage)};
    std::vector<const void*> imported;
    imported.reserve(blocks.size());
    for (const void* const block : blocks)
      imported.push_back(pass_through(cache, export_block(block)));
    const std::string stale = export_block(blocks[1]);
    pool.deallocate_sync(blocks[1]);
    EXPECT_EQ(pool.trim(), 2 * kPage);
    EXPECT_TRUE(is_mapped(imported[0]));
    EXPECT_FALSE(is_mapped(imported[1]));
    EXPECT_TRUE(is_mapped(imported[2]));
    EXPECT_TRUE(is_refused(ErrorCode::invalid_pointer, "has been freed",
                           [&] { pass_through(cache, stale); }));
  }
}

TEST_P(ImportCaches, LetGoOfAStitchedBlocksPages) {
  const Pool pool(device(), "mapping=on,limit=6M");
  ImportCache cache;
  const std::array pages{allocate(pool, kPage), allocate(pool, kPage), allocate(pool, kPage)};
  for (void* const page : {pages[0], pages[2]}) pool.deallocate_sync(page);
  void* const stitched = allocate(pool, 2 * kPage);
  ASSERT_EQ(pool.stats().stitches, 1U);
  const void* const imported = pass_through(cache, export_block(stitched));
  pool.deallocate_sync(stitched);
  EXPECT_EQ(pool.trim_to(2 * kPage), kPage);
  EXPECT_FALSE(is_mapped(imported));
}

TEST_P(ImportCaches, ShowTheNewMemoryAfterATrimAndGrowth) {
  const Queue queue(device());
  const Pool pool(device(), "mapping=on");
  Peer peer;
  for (std::uint64_t word = 1; word <= 6; ++word) {
    std::byte* const block = allocate(pool, kPage);
    write_word(queue, block, 0, word);
    ASSERT_EQ(peer.ask("cache", hex_export(block)), to_string(kPage));
    if (word % 2 == 0) {
      EXPECT_EQ(peer.ask("read", 0), to_string(stored(word)));
      peer.ask("close");
    }
    pool.deallocate_sync(block);
    EXPECT_EQ(pool.trim(), kPage);
    // An import that is still open keeps its own.
    if (word % 2 != 0) {
      EXPECT_EQ(peer.ask("read", 0), to_string(stored(word)));
    }
  }
}

TEST_P(ImportCachesOnHost, LeaveTheMemoryFreeByTheEndOfATrim) {
  const Pool pool(device(), "mapping=on");
  std::array<Peer, 2> peers;
  const DriverUsage usage(device());
  std::byte* const block = allocate(pool, 64 * kMebibyte);
  for (Peer& peer : peers) {
    ASSERT_EQ(peer.ask("cache", hex_export(block)), to_string(64 * kMebibyte));
    peer.ask("close");
  }
  pool.deallocate_sync(block);
  pool.trim();
  // The trim may also free pages that earlier tests' importers held.
  EXPECT_LE(usage.bytes(), 0);
}

TEST_P(ImportCachesOnHost, HoldUpNoTrimForGoodIfTheirProcessIsStoppedOrKilled) {
  const Queue queue(device());
  const Pool pool(device(), "mapping=on");
  Peer stopped;
  Peer killed;
  std::byte* const block = allocate(pool, kPage);
  for (Peer* const peer : {&stopped, &killed}) {
    ASSERT_EQ(peer->ask("cache", hex_export(block)), to_string(kPage));
    peer->ask("close");
  }
  stopped.stop();
  killed.kill();
  pool.deallocate_sync(block);
  EXPECT_EQ(pool.trim(), kPage);
  std::byte* const later = allocate(pool, kPage);
  write_word(queue, later, 0, 9);
  stopped.resume();
  ASSERT_EQ(stopped.ask("cache", hex_export(later)), to_string(kPage));
  EXPECT_EQ(stopped.ask("read", 0), "9");
}

TEST_P(ImportCaches, LetGoOnceTheExporterEnds) {
  for (const bool is_killed : {false, true}) {
    ImportCache cache;
    Peer peer;
    const std::string exported = export_from(peer, "mapping=on", 1);
    const void* const closed = pass_through(cache, exported);
    const ImportedBlock open(cache, export_from(peer, "mapping=on", 2));
    // A child that it leaves behind must not keep the connection open.
    ASSERT_EQ(peer.ask("fork"), "done");
    if (is_killed) {
      peer.kill();
    } else {
      EXPECT_EQ(peer.end(), 0);
    }
    EXPECT_TRUE(comes_true([&] { return !is_mapped(closed); }));
    EXPECT_EQ(read_word(Queue(device()), open.data(), 0), stored(2));
    EXPECT_TRUE(is_refused(ErrorCode::invalid_pointer, "process has ended",
                           [&] { pass_through(cache, exported); }));
  }
}

TEST_P(ImportCaches, LetGoWhenDroppedButLeaveOpenImports) {
  std::optional<ImportCache> cache(std::in_place);
  Peer peer;
  const void* const closed = pass_through(*cache, export_from(peer, "mapping=on", 1));
  const ImportedBlock open(*cache, export_from(peer, "mapping=on", 2));
  cache.reset();
  EXPECT_FALSE(is_mapped(closed));
  EXPECT_EQ(read_word(Queue(device()), open.data(), 0), stored(2));
}

TEST_P(ImportCaches, KeepNoPlainMemory) {
  if (GetParam() != Backend::cuda) GTEST_SKIP() << "only CUDA shares plain memory";
  ImportCache cache;
  Peer peer;
  EXPECT_FALSE(is_mapped(pass_through(cache, export_from(peer, "mapping=off", 1))));
}

TEST_P(ImportCaches, KeepNothingThatWasTrimmedDuringAnImport) {
  const Pool pool(device(), "mapping=on");
  ImportCache cache;
  for (int round = 1; round <= 40; ++round) {
    void* const block = pool.allocate_sync(4 * kPage);
    const std::string exported = export_block(block);
    const auto import = [&]() -> const void* {
      try {
        return pass_through(cache, exported);
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), testing::HasSubstr("has been freed"));
        return nullptr;
      }
    };
    std::array importers{std::async(std::launch::async, import),
                         std::async(std::launch::async, import)};
    std::this_thread::sleep_for(std::chrono::microseconds(round * round));
    pool.deallocate_sync(block);
    pool.trim();
    for (const void* const imported : {importers[0].get(), importers[1].get()}) {
      EXPECT_FALSE(is_mapped(imported));
    }
  }
}

}  // namespace
}  // namespace streampool::test
