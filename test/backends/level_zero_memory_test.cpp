#include <sys/mman.h>

#include <array>
#include <memory>
#include <vector>

#include "test/backends/level_zero_fixture.hpp"
#include "test/support/eventually.hpp"
#include "test/support/fails_with.hpp"
#include "test/support/gate.hpp"

namespace streampool::test {
namespace {

using engine::Access;
using engine::Advice;
using engine::PageHandle;

TEST_F(LevelZero, MemoryGoesBackOnlyAfterTheEventBehindADelayedCopy) {
  const Extent block = allocate(64 * kMiB);
  store(*backend, {block.end() - kMiB, kMiB}, 7);
  std::vector<std::uint8_t> copied(kMiB);
  Gate gate;
  queues().submit(queue, gate.task());
  commands().copy(queue, reinterpret_cast<Address>(copied.data()), block.end() - kMiB, kMiB);
  const EventHandle freed = queues().record(queue, EventHandle::kNone);
  EXPECT_FALSE(queues().is_finished(freed));
  gate.open();
  queues().await(freed);
  memory().deallocate(block);
  EXPECT_EQ(copied, std::vector<std::uint8_t>(kMiB, 7));
  queues().destroy_event(freed);
}

TEST_F(Mapped, MoreThanIsFreeIsRefusedAndTheDeviceLivesOn) {
  const std::size_t total = memory().info().total_bytes;
  const std::size_t most = engine::round_up(total / 100 * 55, 2 * kMiB);
  const PageHandle held = pages().create(most).value();
  EXPECT_EQ(memory().info().free_bytes, total - most);
  EXPECT_FALSE(memory().allocate(most));
  EXPECT_FALSE(backend->memory_of(MemoryKind::kShared)->allocate(most));
  EXPECT_FALSE(pages().create(most));
  EXPECT_FALSE(level_zero::open(0)->memory().allocate(most));

  const Extent small = allocate(kMiB);
  store(*backend, small, 3);
  EXPECT_EQ(load(*backend, small.end() - 1), 3);
  memory().deallocate(small);
  pages().destroy(held);
  EXPECT_EQ(memory().info().free_bytes, total);
}

TEST_F(LevelZero, MemoryThatOthersHoldIsFoundOutByResidency) {
  auto* const context = static_cast<ze_context_handle_t>(backend->native_context());
  const ze_device_mem_alloc_desc_t wanted{.stype = ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
  std::array<void*, 5> others{};
  for (void*& block : others) {
    level_zero::ze().allocate_device(context, &wanted, 3 * kGiB, 0, native_device(*backend),
                                     &block);
    level_zero::ze().make_resident(context, native_device(*backend), block, 3 * kGiB);
  }
  EXPECT_FALSE(memory().allocate(2 * kGiB));
  EXPECT_EQ(counts().device_bytes, 15 * kGiB);
  EXPECT_EQ(memory().info().free_bytes, memory().info().total_bytes);
  for (void* block : others) level_zero::ze().free(context, block);
}

TEST_F(LevelZero, EveryKindMayExceedTheCapOnOneAllocation) {
  for (const MemoryKind kind : {MemoryKind::kDevice, MemoryKind::kHost, MemoryKind::kShared}) {
    engine::MemoryProvider& provider = *backend->memory_of(kind);
    const std::size_t size = 4 * kGiB + 2 * kMiB;
    // Pinned memory is limited by the machine's.
    if (provider.info().free_bytes < size) continue;
    const Extent block{provider.allocate(size).value(), size};
    store(*backend, {block.end() - 1, 1}, 5);
    EXPECT_EQ(load(*backend, block.end() - 1), 5);
    provider.deallocate(block);
  }
}

TEST_F(OnBareDriver, ASizeOverTheCapGetsAnErrorThatNamesIt) {
  EXPECT_TRUE(fails_with(Cause::kUnsupported, "cap of 4294967296", [&] { allocate(6 * kGiB); }));
  EXPECT_EQ(memory().info().free_bytes, memory().info().total_bytes);
}

TEST_F(Mapped, APageOverTheCapMapsAsOne) {
  const Extent range{pages().reserve(6 * kGiB, 2 * kMiB, 0).value(), 6 * kGiB};
  const PageHandle page = pages().create(range.size).value();
  ASSERT_TRUE(pages().map(range, page, 0));
  ASSERT_TRUE(pages().set_access(range, Access::kReadWrite));
  const Extent seam{range.address + 4 * kGiB - 256, 512};
  store(*backend, seam, 9);
  EXPECT_EQ(load(*backend, seam.address), 9);
  EXPECT_EQ(load(*level_zero::open(1), seam.end() - 1), 9);
  pages().unmap(range);

  const Extent part{range.address, 4 * kMiB};
  ASSERT_TRUE(pages().map(part, page, 4 * kGiB - 2 * kMiB));
  ASSERT_TRUE(pages().set_access(part, Access::kReadWrite));
  EXPECT_EQ(load(*backend, part.address + 2 * kMiB + 255), 9);
  pages().unmap(part);
  pages().destroy(page);
  pages().unreserve(range);
}

TEST_F(LevelZero, EachKindIsTheDriversOwn) {
  const auto counts_with = [&](MemoryKind kind) {
    engine::MemoryProvider& provider = *backend->memory_of(kind);
    const Extent block{provider.allocate(2 * kMiB).value(), 2 * kMiB};
    const ze::Counts found = counts();
    provider.deallocate(block);
    return found;
  };
  EXPECT_EQ(counts_with(MemoryKind::kDevice).resident_bytes, 2 * kMiB);
  EXPECT_EQ(counts_with(MemoryKind::kHost).host_bytes, 2 * kMiB);
  EXPECT_EQ(counts_with(MemoryKind::kHost).write_combined_bytes, 0U);
  EXPECT_EQ(counts_with(MemoryKind::kWriteCombined).write_combined_bytes, 2 * kMiB);
  EXPECT_EQ(counts_with(MemoryKind::kShared).shared_bytes, 2 * kMiB);
  EXPECT_EQ(counts_with(MemoryKind::kReadOnlyShared).shared_bytes, 2 * kMiB);
}

TEST_F(LevelZero, SubDevicesDivideTheMemoryAndEnginesShareIt) {
  ASSERT_EQ(backend->sub_device_count(), 2);
  const auto left = backend->open_sub_device(0);
  const auto right = backend->open_sub_device(1);
  ASSERT_EQ(left->sub_device_count(), 4);
  const auto engine = left->open_sub_device(3);
  EXPECT_EQ(engine->sub_device_count(), 0);
  EXPECT_EQ(engine->native_device(), left->native_device());
  EXPECT_EQ(engine->memory_id(), left->memory_id());
  EXPECT_NE(right->memory_id(), left->memory_id());

  const Extent block{engine->memory().allocate(kGiB).value(), kGiB};
  const Extent spread = allocate(2 * kGiB);
  EXPECT_EQ(left->memory().info().free_bytes, 6 * kGiB);
  EXPECT_EQ(right->memory().info().free_bytes, 7 * kGiB);
  EXPECT_EQ(memory().info().free_bytes, 13 * kGiB);
  store(*engine, {block.address, 1}, 4);
  EXPECT_EQ(load(*left, block.address), 4);
  engine->memory().deallocate(block);
  memory().deallocate(spread);
}

TEST_F(LevelZero, APeerKeepsItsAccessWhileAnyOfItsEnginesHasIt) {
  const auto other = level_zero::open(1);
  const auto tile = other->open_sub_device(0);
  const auto engine = tile->open_sub_device(1);
  const Extent present = allocate(kMiB);
  tile->set_peer_access(*backend, true);
  engine->set_peer_access(*backend, true);
  const Extent future = allocate(kMiB);
  tile->set_peer_access(*backend, false);
  for (const Extent block : {present, future}) {
    store(*engine, block, 6);
    EXPECT_EQ(load(*backend, block.address), 6);
    memory().deallocate(block);
  }
}

TEST_F(LevelZero, ATileKeepsItsAccessWhenItsSiblingGivesItUp) {
  const auto other = level_zero::open(1);
  const auto leaving = other->open_sub_device(0);
  const auto staying = other->open_sub_device(1);
  const Extent block = allocate(kMiB);
  leaving->set_peer_access(*backend, true);
  staying->set_peer_access(*backend, true);
  leaving->set_peer_access(*backend, false);
  store(*staying, block, 6);
  EXPECT_EQ(load(*staying, block.address), 6);
  memory().deallocate(block);
}

TEST_F(Mapped, ATileKeepsAMappingWhenItsSiblingGivesItUp) {
  const auto leaving = backend->open_sub_device(0);
  const auto staying = backend->open_sub_device(1);
  const Extent range{pages().reserve(2 * kMiB, 2 * kMiB, 0).value(), 2 * kMiB};
  const PageHandle page = pages().create(range.size).value();
  ASSERT_TRUE(pages().map(range, page, 0));
  ASSERT_TRUE(leaving->pages()->set_access(range, Access::kReadWrite));
  ASSERT_TRUE(staying->pages()->set_access(range, Access::kReadWrite));
  ASSERT_TRUE(leaving->pages()->set_access(range, Access::kNone));
  EXPECT_EQ(leaving->pages()->access(range.address), Access::kNone);
  store(*staying, range, 6);
  EXPECT_EQ(load(*leaving, range.address), 6);
  pages().unmap(range);
  pages().destroy(page);
  pages().unreserve(range);
}

TEST_F(LevelZero, APeerThatIsClosedKeepsItsAccessForItsPendingWork) {
  auto other = level_zero::open(1);
  const Extent block = allocate(kMiB);
  other->set_peer_access(*backend, true);
  const QueueHandle theirs = other->queues().create_queue();
  const std::byte filler{4};
  Gate gate;
  other->queues().submit(theirs, gate.task());
  other->commands()->fill(theirs, block, {&filler, 1});
  const EventHandle filled = other->queues().record(theirs, EventHandle::kNone);
  other.reset();
  gate.open();
  queues().await(filled);
  queues().destroy_event(filled);
  EXPECT_EQ(load(*backend, block.address), 4);
  memory().deallocate(block);
}

TEST_F(LevelZero, ABlockThatFailsToBeFreedIsStillKnownToPeers) {
  const Extent block = allocate(kMiB);
  ze::set_fault({ZE_RESULT_ERROR_UNKNOWN, "zeMemFree"});
  EXPECT_TRUE(fails_with(Cause::kDriver, "zeMemFree", [&] { memory().deallocate(block); }));
  const auto other = level_zero::open(1);
  other->set_peer_access(*backend, true);
  store(*other, block, 2);
  EXPECT_EQ(load(*backend, block.address), 2);
  memory().deallocate(block);
}

TEST_F(LevelZero, ASizeThatTheDriverRefusesIsALackOfMemory) {
  ze::set_fault({ZE_RESULT_ERROR_UNSUPPORTED_SIZE, "zeMemAllocDevice"});
  EXPECT_FALSE(memory().allocate(kMiB));
}

TEST_F(Mapped, WhatAClosedContextKeptStopsCounting) {
  allocate(kGiB);
  ASSERT_TRUE(pages().create(kGiB));
  queues().synchronize(queue);
  backend.reset();
  ASSERT_TRUE(eventually([] { return counts().contexts == 0; }));
  backend = level_zero::open(0);
  EXPECT_TRUE(
      eventually([&] { return memory().info().free_bytes == memory().info().total_bytes; }));
}

TEST_F(Mapped, AFailedChangeOfMappingsLeavesThemAsTheyWere) {
  const Extent range{pages().reserve(4 * kMiB, 2 * kMiB, 0).value(), 4 * kMiB};
  const std::array halves{pages().create(2 * kMiB).value(), pages().create(2 * kMiB).value()};
  ASSERT_TRUE(pages().map({range.address, 2 * kMiB}, halves[0], 0));
  ASSERT_TRUE(pages().map({range.address + 2 * kMiB, 2 * kMiB}, halves[1], 0));
  ze::set_fault({ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY, "zeVirtualMemMap", 1});
  EXPECT_FALSE(pages().set_access(range, Access::kReadWrite));
  EXPECT_EQ(pages().access(range.address), Access::kNone);
  EXPECT_EQ(counts().mappings, 0U);
  ASSERT_TRUE(pages().set_access(range, Access::kReadWrite));
  store(*backend, range, 5);
  ze::set_fault({ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY, "zeVirtualMemUnmap", 1});
  EXPECT_TRUE(fails_with(Cause::kDriver, "zeVirtualMemUnmap", [&] { pages().unmap(range); }));
  EXPECT_EQ(load(*backend, range.address), 5);
  pages().unmap(range);
  for (const PageHandle half : halves) pages().destroy(half);
  pages().unreserve(range);
}

TEST_F(OnNewDriver, AMappingThatFindsNoRoomIsNotLeftBehind) {
  auto* const context = static_cast<ze_context_handle_t>(backend->native_context());
  const ze_device_mem_alloc_desc_t wanted{.stype = ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
  std::array<void*, 4> others{};
  for (void*& block : others) {
    level_zero::ze().allocate_device(context, &wanted, 4 * kGiB, 0, native_device(*backend),
                                     &block);
    level_zero::ze().make_resident(context, native_device(*backend), block, 4 * kGiB);
  }
  const Extent range{pages().reserve(2 * kMiB, 2 * kMiB, 0).value(), 2 * kMiB};
  const PageHandle page = pages().create(range.size).value();
  ASSERT_TRUE(pages().map(range, page, 0));
  EXPECT_FALSE(pages().set_access(range, Access::kReadWrite));
  EXPECT_FALSE(pages().maps_parts());
  EXPECT_EQ(counts().mappings, 0U);
  for (void* block : others) level_zero::ze().free(context, block);
  ASSERT_TRUE(pages().set_access(range, Access::kReadWrite));
  pages().unmap(range);
  pages().destroy(page);
  pages().unreserve(range);
}

TEST_F(OnIdealDriver, APageMapsTwiceOnceThereIsRoomToTry) {
  const Extent range{pages().reserve(4 * kMiB, 2 * kMiB, 0).value(), 4 * kMiB};
  const Extent second{range.address + 2 * kMiB, 2 * kMiB};
  const PageHandle page = pages().create(second.size).value();
  ASSERT_TRUE(pages().map({range.address, second.size}, page, 0));
  // The trial maps four times.
  for (std::size_t passed = 0; passed < 4; ++passed) {
    ze::set_fault({ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY, "zeVirtualMemMap", passed});
    EXPECT_FALSE(pages().map(second, page, 0));
  }
  EXPECT_TRUE(pages().maps_twice() && pages().maps_parts());
  ASSERT_TRUE(pages().map(second, page, 0));
  pages().unmap(range);
  pages().destroy(page);
  pages().unreserve(range);
}

TEST_F(OnNewDriver, ASecondMappingIsRefusedAndTheFirstStays) {
  EXPECT_FALSE(pages().maps_twice());
  const std::size_t size = pages().granularity();
  const Extent range{pages().reserve(2 * size, size, 0).value(), 2 * size};
  const Extent first{range.address, size};
  const PageHandle page = pages().create(size).value();
  ASSERT_TRUE(pages().map(first, page, 0));
  ASSERT_TRUE(pages().set_access(first, Access::kReadWrite));
  EXPECT_TRUE(fails_with(Cause::kUnsupported, "one address", [&] {
    pages().map({first.end(), size}, page, 0);
  }));
  store(*backend, first, 8);
  EXPECT_EQ(load(*backend, first.address), 8);
  pages().unmap(first);
  pages().destroy(page);
  pages().unreserve(range);
}

TEST_F(OnBareDriver, ALargeCopyCrossesDevicesInOrderWithoutHoldingTheHost) {
  const auto other = level_zero::open(1);
  const Extent mine = allocate(33 * kMiB);
  const Extent theirs{other->memory().allocate(mine.size).value(), mine.size};
  const std::byte filler{2};
  store(*backend, mine, 1);
  store(*other, theirs, 0);
  Gate gate;
  queues().submit(queue, gate.task());
  commands().fill(queue, {mine.address + 20 * kMiB, 13 * kMiB}, {&filler, 1});
  commands().copy(queue, theirs.address, mine.address, mine.size - 1);
  EXPECT_EQ(load(*other, theirs.address), 0);
  gate.open();
  queues().synchronize(queue);
  EXPECT_EQ(load(*other, theirs.address + 20 * kMiB - 1), 1);
  EXPECT_EQ(load(*other, theirs.end() - 2), 2);
  EXPECT_EQ(load(*other, theirs.end() - 1), 0);
  EXPECT_EQ(counts().host_bytes, 0U);
  other->memory().deallocate(theirs);
  memory().deallocate(mine);
}

TEST_F(OnBareDriver, ACopyReachesAnotherDevicesSharedMemory) {
  const auto other = level_zero::open(1);
  engine::MemoryProvider& shared = *other->memory_of(MemoryKind::kShared);
  const Extent theirs{shared.allocate(kMiB).value(), kMiB};
  store(*other, theirs, 3);
  EXPECT_EQ(load(*backend, theirs.end() - 1), 3);
  shared.deallocate(theirs);
}

TEST_F(OnBareDriver, ACopyAcrossDevicesThatFailsMidwayStaysInOrder) {
  const auto other = level_zero::open(1);
  const Extent mine = allocate(17 * kMiB);
  const Extent theirs{other->memory().allocate(mine.size).value(), mine.size};
  store(*backend, {mine.address, 1}, 1);
  Gate gate;
  queues().submit(queue, gate.task());
  // Each part takes two copies.
  ze::set_fault({ZE_RESULT_ERROR_UNKNOWN, "zeCommandListAppendMemoryCopy", 2});
  EXPECT_TRUE(fails_with(Cause::kDriver, "zeCommandListAppendMemoryCopy",
                         [&] { commands().copy(queue, theirs.address, mine.address, mine.size); }));
  EXPECT_FALSE(queues().is_idle(queue));
  gate.open();
  queues().synchronize(queue);
  // The driver aborts if the first part still uses either.
  other->memory().deallocate(theirs);
  memory().deallocate(mine);
}

TEST_F(OnNewDriver, EachCallThatMappingNeedsIsTriedOnOpening) {
  for (const char* call :
       {"zeVirtualMemQueryPageSize", "zeVirtualMemReserve", "zePhysicalMemCreate"}) {
    ze::set_fault({ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, call});
    EXPECT_EQ(level_zero::open(0)->pages(), nullptr) << call;
  }
  ze::set_fault({ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY, "zePhysicalMemCreate"});
  EXPECT_NE(level_zero::open(0)->pages(), nullptr);
}

TEST_F(OnBareDriver, ThereIsNoMappingAndNoPeer) {
  EXPECT_EQ(backend->pages(), nullptr);
  EXPECT_FALSE(backend->prefers_mapping());
  const auto other = level_zero::open(1);
  EXPECT_FALSE(backend->can_access_peer(*other));
  EXPECT_TRUE(fails_with(Cause::kUnsupported, "cannot access",
                         [&] { backend->set_peer_access(*other, true); }));
}

TEST_F(LevelZero, ARangeWithAnothersImportInsideIsKnownAlready) {
  const std::size_t page = backend->imports()->granularity();
  void* const start =
      mmap(nullptr, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const Extent whole{reinterpret_cast<Address>(start), 3 * page};
  const Extent middle{whole.address + page, page};
  const auto other = level_zero::open(1);
  ASSERT_TRUE(other->imports()->import_range(middle));
  EXPECT_FALSE(backend->imports()->import_range(whole));
  EXPECT_EQ(counts().imported_ranges, 1U);
  other->imports()->release_range(middle);
  munmap(start, whole.size);
}

TEST_F(OnBareDriver, ImportSaysWhatTheDriverLacks) {
  alignas(64 * engine::kKiB) static std::array<char, 64 * engine::kKiB> bytes;
  EXPECT_TRUE(fails_with(Cause::kUnsupported, "zexDriverImportExternalPointer", [&] {
    backend->imports()->import_range({reinterpret_cast<Address>(bytes.data()), bytes.size()});
  }));
}

TEST_F(LevelZero, HintsReachTheDriverUnlessLevelZeroLacksThem) {
  engine::MemoryProvider& shared = *backend->memory_of(MemoryKind::kShared);
  const Extent block{shared.allocate(kMiB).value(), kMiB};
  const ze::Counts before = counts();
  commands().prefetch(queue, block, engine::Place::kDevice);
  commands().advise(queue, block, Advice::kReadMostly, false);
  EXPECT_TRUE(fails_with(Cause::kUnsupported, "prefetch to the host",
                         [&] { commands().prefetch(queue, block, engine::Place::kHost); }));
  EXPECT_TRUE(fails_with(Cause::kUnsupported, "accessed-by",
                         [&] { commands().advise(queue, block, Advice::kAccessedByHost, true); }));
  EXPECT_TRUE(fails_with(Cause::kUnsupported, "clear",
                         [&] { commands().advise(queue, block, Advice::kCached, false); }));
  queues().synchronize(queue);
  EXPECT_EQ(counts().prefetches, before.prefetches + 1);
  EXPECT_EQ(counts().advices, before.advices + 1);
  shared.deallocate(block);
}

}  // namespace
}  // namespace streampool::test
