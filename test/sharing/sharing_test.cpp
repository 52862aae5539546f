// Exports and imports on every backend, between real processes and within one.
#include <gmock/gmock.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <future>
#include <optional>
#include <thread>

#include "pool/base/scope_guard.hpp"
#include "src/sharing/socket.hpp"
#include "streampool/streampool.h"
#include "test/sharing/fixture.hpp"
#include "test/support/driver_usage.hpp"
#include "test/support/refusals.hpp"
#include "test/support/stall.hpp"

namespace streampool::test {
namespace {

using std::to_string;
using testing::HasSubstr;

constexpr std::size_t kWord = sizeof(std::uint64_t);
constexpr std::size_t kPage = 2 * kMebibyte;

class Sharing : public SharingFixture {
 protected:
  /// The host's pages take the machine's memory, so there the large cases are smaller.
  static std::size_t scaled(std::size_t count) {
    return GetParam() == Backend::host ? count / 8 : count;
  }
  static std::string export_from(Peer& peer, std::uint64_t word) {
    return from_hex(peer.ask("export", static_cast<int>(GetParam()), "mapping=on", word));
  }
};
INSTANTIATE_TEST_SUITE_P(Backends, Sharing, all_backends(), OnBackend::name);

using SharingOnHost = Sharing;
INSTANTIATE_TEST_SUITE_P(Backends, SharingOnHost, testing::Values(Backend::host), OnBackend::name);

testing::AssertionResult import_is_refused(ErrorCode code, std::string_view text,
                                           const std::string& exported) {
  return is_refused(code, text, [&] { const ImportedBlock import(exported); });
}

TEST_P(Sharing, AnotherProcessReadsAndWritesBlocksOfEverySort) {
  const Queue queue(device());
  Peer peer;
  std::uint64_t word = 1000;
  for (const std::string& mode : modes()) {
    const Pool pool(device(), mode);
    for (const std::size_t size : {24UL, 40UL, 100 * kKibibyte + 8, 4 * kMebibyte, 9 * kMebibyte}) {
      SCOPED_TRACE(mode + ", " + to_string(size));
      std::byte* const block = allocate(pool, size);
      write_word(queue, block, size - kWord, ++word);
      ASSERT_EQ(peer.ask("import", hex_export(block + size - 1)), to_string(size));
      EXPECT_EQ(peer.ask("read", size - kWord), to_string(stored(word)));
      EXPECT_EQ(peer.ask("write", 0, ++word), "done");
      EXPECT_EQ(read_word(queue, block, 0), stored(word));
    }
  }
}

TEST_P(Sharing, ABlockOfAPoolOverAnotherBlockIsSharedByItself) {
  const Queue queue(device());
  std::byte* const outer = allocate(Pool(device(), "mapping=on"), 8 * kMebibyte);
  const std::string whole = export_block(outer);
  const Buffer inner(Pool::over(device(), MemoryKind::device, outer, kMebibyte), 1000, queue);
  write_word(queue, inner.data(), 8, 7);
  const ImportedBlock import(export_block(inner.data()));
  EXPECT_EQ(import.size(), 1000U);
  EXPECT_EQ(read_word(queue, import.data(), 8), stored(7));
  EXPECT_EQ(ImportedBlock(whole).size(), 8 * kMebibyte);
}

TEST_P(Sharing, AStitchedBlockMayHaveTwiceAsManyPagesAsEitherProcessHasDescriptors) {
  const std::size_t files = scaled(1024);
  const std::size_t size = scaled(4 * kGibibyte);
  const engine::ScopeGuard limiting(
      [before = limit_open_files(files)] { limit_open_files(before); });
  const Queue queue(device());
  const Pool pool(device(), "mapping=on");
  // With no headroom, every page is of the least size. Two blocks stay, to part the free ones.
  std::vector<void*> pages;
  for (std::size_t index = 0; index < size / kPage + 2; ++index) {
    pool.set_limit((index + 1) * kPage);
    void* const block = allocate(pool, kPage);
    if (index != 10 && index != 100) pages.push_back(block);
  }
  for (void* const page : pages) pool.deallocate_sync(page);
  std::byte* const block = allocate(pool, size);
  ASSERT_EQ(pool.stats().stitches, 1U);

  Peer peer;
  ASSERT_EQ(peer.ask("limit", files), "done");
  ASSERT_EQ(peer.ask("import", hex_export(block)), to_string(size));
  for (std::size_t end = size; end > 0; end -= std::min(end, 61 * kPage)) {
    write_word(queue, block, end - kWord, end);
    EXPECT_EQ(peer.ask("read", end - kWord), to_string(stored(end)));
  }
}

TEST_P(Sharing, ManyImportsTakeFewAddressesAndGiveAllBack) {
  // The largest pages, and blocks that lie across their ends.
  const Pool pool(device(), "mapping=on,slab_size=32M");
  Peer peer;
  ASSERT_EQ(peer.ask("limit", 1024), "done");
  ASSERT_EQ(peer.ask("import", hex_export(allocate(pool, kMebibyte))), to_string(kMebibyte));
  peer.ask("close");
  const std::string files = peer.ask("files");
  const std::size_t addresses = std::stoul(peer.ask("addresses"));

  for (std::size_t index = 0; index < scaled(2000); ++index) {
    ASSERT_EQ(peer.ask("import", hex_export(allocate(pool, kPage))), to_string(kPage));
  }
  const std::size_t held = std::stoul(peer.ask("addresses"));
  // The stand-in maps each page a second time, for its own use.
  const std::size_t times = std::getenv("CUDA_STAND_IN_VERSION") != nullptr ? 2 : 1;
  EXPECT_LT(held, addresses + times * scaled(16 * kGibibyte));
  EXPECT_EQ(peer.ask("files"), files);
  peer.ask("close");
  const std::size_t left = std::stoul(peer.ask("addresses"));
  EXPECT_LT(left, addresses + 64 * kMebibyte);
  EXPECT_EQ(peer.ask("files"), files);
  RecordProperty("addresses_before_held_left",
                 to_string(addresses) + " " + to_string(held) + " " + to_string(left));
}

TEST_P(Sharing, AnImportOutlivesItsExportersTrimAndShowsNoLaterMemory) {
  const Queue queue(device());
  Peer peer;
  for (const char* const mode : {"mapping=on", "mapping=single"}) {
    const Pool pool(device(), mode);
    for (const std::uint64_t word : {11, 22}) {
      std::byte* const block = allocate(pool, kPage);
      write_word(queue, block, 0, word);
      ASSERT_EQ(peer.ask("import", hex_export(block)), to_string(kPage));
      pool.deallocate_sync(block);
      EXPECT_EQ(pool.trim(), kPage);
      EXPECT_EQ(peer.ask("read", 0), to_string(stored(word)));
    }
  }
}

TEST_P(SharingOnHost, TrimmedMemoryGoesBackOnceItsImportsAreClosed) {
  const Pool pool(device(), "mapping=on");
  const DriverUsage usage(device());
  std::byte* const block = allocate(pool, 64 * kMebibyte);
  const std::string exported = export_block(block);
  ImportedBlock import(exported);
  pool.deallocate_sync(block);
  // Once it has answered again, the exporter's thread has closed its own copies of the pages.
  EXPECT_ANY_THROW(std::ignore = ImportedBlock(exported));
  pool.trim();
  EXPECT_TRUE(usage.is_about(64 * kMebibyte));
  import.reset();
  allocate(pool, kPage);
  EXPECT_TRUE(usage.is_about(kPage));
}

TEST_P(Sharing, AnImportOutlivesItsExporterButAnExportDoesNot) {
  for (const bool is_killed : {false, true}) {
    Peer peer;
    const std::string exported = export_from(peer, 42);
    // A child that it leaves behind must not keep importers waiting.
    ASSERT_EQ(peer.ask("fork"), "done");
    const ImportedBlock import(exported);
    if (is_killed) {
      peer.kill();
    } else {
      EXPECT_EQ(peer.end(), 0);
    }
    EXPECT_EQ(read_word(Queue(device()), import.data(), 0), stored(42));
    EXPECT_TRUE(import_is_refused(ErrorCode::invalid_pointer, "process has ended", exported));
  }
}

TEST_P(Sharing, AnImportInTheExportersOwnProcessIsKnownByItsAddresses) {
  const Queue queue(device());
  for (const std::string& mode : modes()) {
    SCOPED_TRACE(mode);
    const Pool pool(device(), mode);
    std::byte* const first = allocate(pool, 1000);
    std::byte* const second = allocate(pool, 1000, 4096);
    const ImportedBlock from(export_block(first));
    ImportedBlock to(device(), export_block(second));
    EXPECT_EQ(to.device(), device());
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(to.data()) % 4096, 0U);
    write_word(queue, first, 992, 5);
    queue.copy(to.data(), from.data(), 1000);
    EXPECT_EQ(read_word(queue, second, 992), stored(5));

    std::byte* const start = to.data<std::byte>();
    const PointerInfo info = pointer_info(start + 999).value();
    EXPECT_TRUE(info.base == start && info.size == 1000 && info.device == device());
    EXPECT_FALSE(pointer_info(start + 1000));
    if (start == second) continue;  // Plain memory.
    EXPECT_FALSE(info.pool);
    EXPECT_TRUE(is_refused(ErrorCode::invalid_pointer, "foreign", [&] { deallocate_sync(start); }));
    ImportedBlock moved = std::move(to);
    EXPECT_EQ(moved.data(), start);
    moved.reset();
    EXPECT_FALSE(pointer_info(start));
    EXPECT_TRUE(moved.data() == nullptr && moved.size() == 0);
    EXPECT_TRUE(is_invalid("empty", [&] { moved.record_use(queue); }));
  }
}

TEST_P(Sharing, ClosingWaitsForTheQueuesThatWereNamed) {
  const Queue queue(device());
  const Pool pool(device(), "mapping=on");
  std::byte* const block = allocate(pool, kPage);
  ImportedBlock import(export_block(block));
  EXPECT_TRUE(is_invalid("another backend", [&] { import.record_use(Queue(foreign_device())); }));
  import.record_use(queue);
  Stall stall(queue);
  queue.memset(import.data(), 1, kPage);
  const std::jthread opener([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    stall.end();
  });
  import.reset();
  EXPECT_TRUE(stall.is_over());
  EXPECT_EQ(read_word(queue, block, kPage - kWord), stored(0x0101010101010101));
}

TEST_P(Sharing, AnExportLastsAsLongAsItsBlock) {
  for (const std::string& mode : modes()) {
    SCOPED_TRACE(mode);
    const Pool pool(device(), mode);
    std::byte* const block = allocate(pool, 512);
    const std::string exported = export_block(block);
    // Far more than the table keeps of freed blocks.
    for (int round = 0; round < 200; ++round) {
      void* const other = pool.allocate_sync(512);
      EXPECT_NE(export_block(other), exported);
      pool.deallocate_sync(other);
    }
    EXPECT_EQ(export_block(block + 511), exported);
    EXPECT_EQ(ImportedBlock(exported).size(), 512U);
    pool.deallocate_sync(block);
    EXPECT_TRUE(import_is_refused(ErrorCode::invalid_pointer, "has been freed", exported));
    EXPECT_NE(export_block(allocate(pool, 512)), exported);
    EXPECT_TRUE(import_is_refused(ErrorCode::invalid_pointer, "has been freed", exported));
  }
}

TEST_P(Sharing, ImportsRaceSafelyWithFreesAndTrims) {
  const Pool pool(device(), "mapping=on");
  const Queue queue(device());
  for (std::uint64_t round = 1; round <= 40; ++round) {
    void* const block = pool.allocate_sync(4 * kPage);
    write_word(queue, block, 0, round);
    const std::string exported = export_block(block);
    const auto read = [&]() -> std::uint64_t {
      try {
        return read_word(queue, ImportedBlock(exported).data(), 0);
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), HasSubstr("has been freed"));
        return stored(round);
      }
    };
    std::array readers{std::async(std::launch::async, read), std::async(std::launch::async, read)};
    std::this_thread::sleep_for(std::chrono::microseconds(round * round));
    pool.deallocate_sync(block);
    pool.trim();
    for (auto& reader : readers) EXPECT_EQ(reader.get(), stored(round));
  }
}

TEST_P(Sharing, OnlyLiveBlocksOfDeviceMemoryAreExported) {
  const Pool pool(device(), "mapping=on");
  std::byte* const block = allocate(pool, 100);
  const ImportedBlock import(export_block(block));
  void* const freed = pool.allocate_sync(kMebibyte);
  pool.deallocate_sync(freed);
  for (const void* const pointer :
       std::initializer_list<const void*>{nullptr, &pool, block + 100, freed, import.data()}) {
    EXPECT_TRUE(is_refused(ErrorCode::invalid_pointer, "no live block",
                           [&] { return export_block(pointer); }));
  }
  EXPECT_TRUE(is_invalid(
      "wrong kind", [&] { return export_block(allocate(Pool(device(), MemoryKind::host), 100)); }));
  EXPECT_TRUE(is_invalid("another device",
                         [&] { return ImportedBlock(foreign_device(), export_block(block)); }));
}

TEST_P(SharingOnHost, PrivateMemoryIsRefusedWithTheWayOut) {
  const void* const plain = allocate(Pool(device()), 100);
  EXPECT_TRUE(
      is_refused(ErrorCode::unsupported, "mapping=on", [&] { return export_block(plain); }));
  EXPECT_TRUE(is_refused(ErrorCode::unsupported, "CUDA", [&] { return legacy_ipc_handle(plain); }));
  std::vector<std::byte> own(kMebibyte);
  const Buffer lent(Pool::over(device(), MemoryKind::device, own.data(), own.size()), 100,
                    Queue(device()));
  EXPECT_TRUE(is_refused(ErrorCode::unsupported, "the program's own memory",
                         [&] { return export_block(lent.data()); }));
}

TEST_P(SharingOnHost, DamagedBytesAreRefused) {
  const std::string exported = export_block(allocate(Pool(device(), "mapping=on"), 100));
  constexpr ErrorCode kInvalid = ErrorCode::invalid_argument;
  const std::size_t version = std::string_view("streampool").size();
  for (std::size_t index = 0; index < exported.size(); ++index) {
    EXPECT_TRUE(import_is_refused(kInvalid, "truncated", exported.substr(0, index)));
    std::string altered = exported;
    altered[index] ^= 4;
    const char* const in_header = index < version ? "not an exported block" : "version 6";
    EXPECT_TRUE(import_is_refused(kInvalid, index > version ? "altered" : in_header, altered));
  }
  EXPECT_TRUE(import_is_refused(kInvalid, "too long", exported + '\0'));

  sharing::Ticket guess = sharing::decode(exported);
  guess.secret = {};
  EXPECT_TRUE(import_is_refused(ErrorCode::invalid_pointer, "stale", encode(guess)));
}

TEST_P(SharingOnHost, ImportersThatStallOrGoHoldUpNobody) {
  const std::string exported = export_block(allocate(Pool(device(), "mapping=on"), 100));
  const sharing::Ticket ticket = sharing::decode(exported);
  std::vector<engine::UniqueFd> stalled;
  for (int index = 0; index < 120; ++index) {
    engine::UniqueFd socket = sharing::connect_to(ticket.exporter).socket;
    ASSERT_TRUE(socket.is_open());
    if (index % 2 == 0) sharing::send_request(socket, {ticket, 0});
    if (index % 3 != 0) stalled.push_back(std::move(socket));
  }
  EXPECT_EQ(ImportedBlock(exported).size(), 100U);
}

TEST_P(SharingOnHost, AnImportGivesUpOnAStoppedExporter) {
  Peer peer;
  const std::string exported = export_from(peer, 1);
  peer.stop();
  EXPECT_TRUE(import_is_refused(ErrorCode::unavailable, "has not answered", exported));
  peer.kill();
}

TEST_P(SharingOnHost, AnImportThatRunsOutOfDescriptorsKeepsNone) {
  // With so little room, the pages are the smallest.
  const Pool pool(device(), "mapping=on,limit=64M");
  const std::string exported = hex_export(allocate(pool, 20 * kPage));
  Peer peer;
  const std::string files = peer.ask("files");
  peer.ask("limit", std::stoi(files) + 8);
  EXPECT_THAT(peer.ask("import", exported), HasSubstr("too many open files"));
  EXPECT_EQ(peer.ask("files"), files);
  peer.ask("limit", 1024);
  EXPECT_EQ(peer.ask("import", exported), to_string(20 * kPage));
}

TEST_P(SharingOnHost, AnotherUserIsRefused) {
  Peer peer;
  if (peer.ask("become", geteuid() + 1) != "done") GTEST_SKIP() << "it may not change its user";
  EXPECT_THAT(peer.ask("import", hex_export(allocate(Pool(device(), "mapping=on"), 100))),
              HasSubstr("another user's"));
  peer.ask("become", geteuid());
}

TEST(SharingOnSim, AnImportIsOnTheExportersDeviceAndOpenToItsPeers) {
  const Device owner(Backend::sim, 1);
  const Device other(Backend::sim, 0);
  const Buffer block(Pool(owner), 100, Queue(owner));
  const std::string exported = export_block(block.data());
  EXPECT_TRUE(is_invalid("another device", [&] { return ImportedBlock(other, exported); }));
  const ImportedBlock import(exported);
  EXPECT_EQ(import.device(), owner);

  const Queue queue(other);
  EXPECT_TRUE(is_invalid("no access", [&] { queue.memset(import.data(), 0, 100); }));
  other.enable_peer_access(owner);
  queue.memset(import.data(), 0, 100);
  queue.synchronize();
  other.disable_peer_access(owner);
}

TEST_P(Sharing, WorksThroughTheCFunctions) {
  std::byte* const block = allocate(Pool(device(), "mapping=on"), 100);
  std::array<char, STREAMPOOL_MAX_EXPORT_SIZE> bytes{};
  std::size_t size = 0;
  EXPECT_EQ(streampool_export_block(block, bytes.data(), 8, &size),
            STREAMPOOL_ERROR_INVALID_ARGUMENT);
  ASSERT_EQ(streampool_export_block(block, bytes.data(), bytes.size(), &size), STREAMPOOL_SUCCESS);
  EXPECT_EQ(std::string(bytes.data(), size), export_block(block));

  streampool_imported_block_t* import = nullptr;
  streampool_imported_block_t* again = nullptr;
  streampool_device_t* owner = nullptr;
  streampool_queue_t* queue = nullptr;
  void* data = nullptr;
  EXPECT_EQ(streampool_imported_block_create(nullptr, nullptr, size, &import),
            STREAMPOOL_ERROR_INVALID_ARGUMENT);
  for (const streampool_status_t status :
       {streampool_imported_block_create(nullptr, bytes.data(), size, &import),
        streampool_imported_block_device(import, &owner),
        streampool_imported_block_create(owner, bytes.data(), size, &again),
        streampool_queue_create(owner, &queue), streampool_imported_block_record_use(again, queue),
        streampool_imported_block_size(again, &size), streampool_imported_block_data(again, &data),
        streampool_imported_block_release(import), streampool_queue_release(queue),
        streampool_device_release(owner)}) {
    ASSERT_EQ(status, STREAMPOOL_SUCCESS) << streampool_last_error();
  }
  EXPECT_EQ(size, 100U);
  EXPECT_EQ(pointer_info(data).value().base, data);
  EXPECT_EQ(streampool_imported_block_release(again), STREAMPOOL_SUCCESS);
  EXPECT_FALSE(pointer_info(data));
}

}  // namespace
}  // namespace streampool::test
