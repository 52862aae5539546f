#include <array>
#include <string>
#include <utility>

#include "test/level_zero/self_test/fixture.hpp"

namespace streampool::test::ze {
namespace {

constexpr std::size_t kPage = 64 * kKiB;
constexpr ze_device_mem_alloc_desc_t kOnDevice = {ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
constexpr ze_host_mem_alloc_desc_t kOnHost = {ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};

class Memory : public Driver {};
class Pages : public Driver {};
class Import : public Driver {};
// Each of these runs under a profile of its own.
class OldProfile : public Driver {};
class IdealProfile : public Driver {};
class BareProfile : public Driver {};
class SwitchedProfile : public Driver {};

TEST_F(Memory, TheValidationLayerIsOn) {
  const std::size_t violations = counts().violations;
  void* memory = nullptr;
  expect(zeMemAllocHost(context, &kOnHost, 1, 3, &memory), ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT);
  EXPECT_EQ(counts().violations, violations) << "the call reached the driver";
}

TEST_F(Memory, AnInnerAddressGivesItsAllocation) {
  void* host = nullptr;
  void* shared = nullptr;
  ok(zeMemAllocHost(context, &kOnHost, 100, kMiB, &host));
  ok(zeMemAllocShared(context, &kOnDevice, &kOnHost, 100, 0, devices[1], &shared));
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(host) % kMiB, 0U);
  const auto check = [&](void* memory, ze_memory_type_t type, ze_device_handle_t owner) {
    ze_memory_allocation_properties_t properties = {ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES};
    ze_device_handle_t device = nullptr;
    std::pair<void*, std::size_t> range;
    char* inner = static_cast<char*>(memory) + 99;
    ok(zeMemGetAllocProperties(context, inner, &properties, &device));
    ok(zeMemGetAddressRange(context, inner, &range.first, &range.second));
    EXPECT_EQ(properties.type, type);
    EXPECT_EQ(device, owner);
    EXPECT_EQ(range, std::pair(memory, std::size_t{100}));
    ok(zeMemFree(context, memory));
    ok(zeMemGetAllocProperties(context, inner, &properties, nullptr));
    EXPECT_EQ(properties.type, ZE_MEMORY_TYPE_UNKNOWN);
  };
  check(host, ZE_MEMORY_TYPE_HOST, nullptr);
  check(shared, ZE_MEMORY_TYPE_SHARED, devices[1]);
  ze_device_handle_t tile = sub_devices(devices[1])[1];
  check(allocate(100, tile), ZE_MEMORY_TYPE_DEVICE, tile);
}

TEST_F(Memory, LargeSizesNeedRelaxedLimits) {
  void* memory = nullptr;
  expect(zeMemAllocDevice(context, &kOnDevice, 4 * kGiB + 1, 0, devices[0], &memory),
         ZE_RESULT_ERROR_UNSUPPORTED_SIZE);
  ok(allocate_relaxed(5 * kGiB));
  expect(allocate_relaxed(17 * kGiB), ZE_RESULT_ERROR_UNSUPPORTED_SIZE);
  EXPECT_EQ(counts().device_bytes, 5 * kGiB);
}

TEST_F(Memory, ResidencyFailsOnceATileIsFull) {
  const auto [first, second] = sub_devices(devices[0]);
  const auto reside = [&](ze_device_handle_t device) {
    return zeContextMakeMemoryResident(context, device, allocate(4 * kGiB, device), 4 * kGiB);
  };
  char* spread = allocate_resident(4 * kGiB);
  ok(reside(first));
  expect(reside(first), ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY);
  ok(reside(second));
  ok(reside(devices[1]));
  ok(zeContextEvictMemory(context, devices[0], spread, 4 * kGiB));
  ok(reside(first));
  EXPECT_EQ(counts().resident_bytes, 16 * kGiB);
}

TEST_F(Memory, CommandsNeedResidentMemoryOfTheirContext) {
  expect_death([&] { fill(allocate(1, devices[0]), 'a'); }, "not resident");
  char* memory = allocate_resident(8);
  expect_death([&] { fill(memory, 'a', 9); }, "runs out of its allocation");
  expect(zeCommandListAppendMemoryCopy(list, memory, memory + 1, 2, nullptr, 0, nullptr),
         ZE_RESULT_ERROR_OVERLAPPING_REGIONS);
  list = make_list(devices[1]);
  expect_death([&] { fill(memory, 'a'); }, "not resident");
  ze_context_handle_t first_context = std::exchange(context, make_context());
  expect_death([&] { fill(allocate_resident(1), 'a'); }, "another context");
  ok(zeContextDestroy(first_context));
}

TEST_F(Memory, StaysUnderAPendingCommand) {
  char* memory = allocate_resident(8);
  ze_event_handle_t gate = stall();
  ok(fill(memory + 7, 'a'));
  expect_death([&] { zeMemFree(context, memory); }, "freed under a pending");
  expect_death([&] { zeContextEvictMemory(context, devices[0], memory, 8); }, "evicted under");
  finish(gate);
  expect_death([&] { zeMemFree(context, memory + 1); }, "not an allocation");
  ok(zeMemFree(context, memory));
  expect_death([&] { fill(memory, 'a'); }, "memory that is freed");
}

TEST_F(Memory, HintsTakeOnlyWhatTheDriverKnows) {
  void* shared = nullptr;
  ok(zeMemAllocShared(context, &kOnDevice, &kOnHost, 8, 0, devices[0], &shared));
  const Counts before = counts();
  ok(zeCommandListAppendMemoryPrefetch(list, shared, 8));
  ok(zeCommandListAppendMemAdvise(list, devices[0], shared, 8, ZE_MEMORY_ADVICE_SET_READ_MOSTLY));
  expect(zeCommandListAppendMemoryPrefetch(list, &before, 8), ZE_RESULT_ERROR_INVALID_ARGUMENT);
  finish();
  EXPECT_EQ(counts().prefetches, before.prefetches + 1);
  EXPECT_EQ(counts().advices, before.advices + 1);
}

TEST_F(Memory, AWrongStypeOrAnUnlistedDeviceIsFatal) {
  ze_driver_properties_t wrong = {ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES};
  expect_death([&] { zeDriverGetProperties(driver, &wrong); }, "wrong stype");
  const ze_context_desc_t description = {ZE_STRUCTURE_TYPE_CONTEXT_DESC};
  ok(zeContextDestroy(context));
  ok(zeContextCreateEx(driver, &description, 1, devices.data(), &context));
  expect_death([&] { allocate(1, devices[1]); }, "not visible to the context");
}

TEST_F(Pages, TheirSizeDependsOnTheSize) {
  std::array<std::size_t, 2> sizes{};
  ok(zeVirtualMemQueryPageSize(context, devices[0], 2 * kMiB - 1, &sizes[0]));
  ok(zeVirtualMemQueryPageSize(context, devices[0], 2 * kMiB, &sizes[1]));
  EXPECT_EQ(sizes, (std::array{kPage, 2 * kMiB}));
  void* start = nullptr;
  expect(zeVirtualMemReserve(context, some_hint(), 3 * kMiB, &start),
         ZE_RESULT_ERROR_UNSUPPORTED_SIZE);
  expect(zeVirtualMemMap(context, reserve(4 * kMiB) + kPage, 2 * kMiB, make_physical(2 * kMiB), 0,
                         kReadWrite),
         ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT);
}

TEST_F(IdealProfile, AdjacentMappingsAreOneRangeAndAliasesShareBytes) {
  char* start = reserve(4 * kPage);
  ze_physical_mem_handle_t physical = make_physical(2 * kPage);
  ok(zeVirtualMemMap(context, start, 2 * kPage, physical, 0, kReadWrite));
  ok(zeVirtualMemMap(context, start + 2 * kPage, kPage, physical, kPage, kReadWrite));
  ok(fill(start + 2 * kPage - 1, 'a', 2));
  finish();
  EXPECT_EQ(std::string({start[kPage], start[3 * kPage - 1]}), "aa");
  expect_death([&] { fill(start, 'a', 3 * kPage + 1); }, "not all of it is mapped");
  expect_death([&] { zeVirtualMemMap(context, start, kPage, physical, 0, kReadWrite); }, "already");
  expect_death([&] { zeVirtualMemUnmap(context, start, 3 * kPage); }, "exactly one mapping");
  expect_death([&] { zeVirtualMemFree(context, start, kPage); }, "part of a reservation");
  ok(zeVirtualMemFree(context, start, 4 * kPage));
  EXPECT_EQ(counts().mappings, 0U);
}

TEST_F(Pages, StayUnderAPendingCommand) {
  char* start = reserve(kPage);
  ze_physical_mem_handle_t physical = make_physical(kPage);
  ok(zeVirtualMemMap(context, start, kPage, physical, 0, kReadWrite));
  ze_event_handle_t gate = stall();
  ok(fill(start, 'a'));
  expect_death([&] { zeVirtualMemUnmap(context, start, kPage); }, "unmapped under a pending");
  expect_death(
      [&] {
        zeVirtualMemSetAccessAttribute(context, start, kPage, ZE_MEMORY_ACCESS_ATTRIBUTE_NONE);
      },
      "mapped again under a pending");
  finish(gate);
  expect(zePhysicalMemDestroy(context, physical), kInUse);
  ok(zeVirtualMemUnmap(context, start, kPage));
  ok(zePhysicalMemDestroy(context, physical));
  EXPECT_EQ(counts().resident_bytes, 0U);
}

TEST_F(IdealProfile, CommandsObeyTheAccessAttribute) {
  char* start = reserve(2 * kPage);
  ok(zeVirtualMemMap(context, start, 2 * kPage, make_physical(2 * kPage), 0, kReadWrite));
  ok(zeVirtualMemSetAccessAttribute(context, start, kPage, ZE_MEMORY_ACCESS_ATTRIBUTE_READONLY));
  std::pair<ze_memory_access_attribute_t, std::size_t> found;
  ok(zeVirtualMemGetAccessAttribute(context, start, 2 * kPage, &found.first, &found.second));
  EXPECT_EQ(found, std::pair(ZE_MEMORY_ACCESS_ATTRIBUTE_READONLY, kPage));
  expect_death([&] { fill(start + kPage - 1, 'a', 2); }, "access attribute forbids");
  ok(zeCommandListAppendMemoryCopy(list, start + kPage, start, 1, nullptr, 0, nullptr));
  finish();
  EXPECT_EQ(start[kPage], '\xa5');
}

TEST_F(Pages, NoObjectMapsTwiceButEachMayMove) {
  char* start = reserve(2 * kPage);
  ze_physical_mem_handle_t physical = make_physical(2 * kPage);
  ok(zeVirtualMemMap(context, start, kPage, physical, 0, kReadWrite));
  *start = 'a';
  for (const std::size_t offset : {std::size_t{0}, kPage}) {
    expect(zeVirtualMemMap(context, start + kPage, kPage, physical, offset, kReadWrite),
           ZE_RESULT_ERROR_INVALID_ARGUMENT);
  }
  ok(zeVirtualMemUnmap(context, start, kPage));
  EXPECT_EQ(counts().resident_without_address, 1U);
  ok(zeVirtualMemMap(context, start + kPage, kPage, physical, 0, kReadWrite));
  EXPECT_EQ(start[kPage], 'a');
}

TEST_F(Pages, SettingAccessForgetsTheOffsetAndProtectsNothing) {
  char* start = reserve(kPage);
  ok(zeVirtualMemMap(context, start, kPage, make_physical(2 * kPage), kPage, kReadWrite));
  *start = 'a';
  ok(zeVirtualMemSetAccessAttribute(context, start, kPage, ZE_MEMORY_ACCESS_ATTRIBUTE_READONLY));
  EXPECT_EQ(*start, '\xa5');
  ok(fill(start, 'b'));
  finish();
  EXPECT_EQ(*start, 'b');
}

TEST_F(Pages, APeerSeesEachByItselfAndKeepsSeeingWhatWasUnmapped) {
  char* start = reserve(2 * kPage);
  ze_physical_mem_handle_t first = make_physical(kPage);
  ok(zeVirtualMemMap(context, start, kPage, first, 0, kReadWrite));
  ok(zeVirtualMemMap(context, start + kPage, kPage, make_physical(kPage), 0, kReadWrite));
  list = make_list(devices[1]);
  ok(zeContextMakeMemoryResident(context, devices[1], start, 2 * kPage));
  expect_death([&] { fill(start + kPage - 1, 'a', 2); }, "the one mapping that it sees");

  ok(zeVirtualMemUnmap(context, start, kPage));
  ok(zeVirtualMemMap(context, start, kPage, make_physical(kPage), 0, kReadWrite));
  ok(zeContextMakeMemoryResident(context, devices[1], start, kPage));
  ok(fill(start, 'a'));
  finish();
  EXPECT_EQ(*start, '\xa5');
  char* elsewhere = reserve(kPage);
  ok(zeVirtualMemMap(context, elsewhere, kPage, first, 0, kReadWrite));
  EXPECT_EQ(*elsewhere, 'a');
  ok(zeVirtualMemFree(context, start, 2 * kPage));
  EXPECT_EQ(counts().peer_views, 1U);
}

TEST_F(Memory, APageableSourceIsReadAtOnceUnlessTheCopyWaitsForAnEvent) {
  void* memory = nullptr;
  ok(zeMemAllocHost(context, &kOnHost, 2, 0, &memory));
  auto* pinned = static_cast<char*>(memory);
  char source = 'a';
  ze_event_handle_t gate = stall();
  ok(zeCommandListAppendMemoryCopy(list, pinned, &source, 1, nullptr, 0, nullptr));
  ok(zeCommandListAppendMemoryCopy(list, pinned + 1, &source, 1, nullptr, 1, &gate));
  source = 'b';
  finish(gate);
  EXPECT_EQ(std::string(pinned, 2), "ab");
}

TEST_F(Memory, ASmallPageableCopyHoldsTheCallerUntilTheListIsDone) {
  char* memory = allocate_resident(1);
  ok(fill(memory, 'a'));
  ok(zeCommandListAppendBarrier(list, nullptr, 0, nullptr));
  char read = 0;
  ok(zeCommandListAppendMemoryCopy(list, &read, memory, 1, nullptr, 0, nullptr));
  EXPECT_EQ(read, 'a');
}

TEST_F(Import, KeepsNoCountAndRefusesPartialOverlaps) {
  const auto [handle, import, release, get_base] = imports();
  std::array<char, 64> bytes{};
  ok(import(handle, &bytes[8], 8));
  ok(import(handle, &bytes[32], 8));
  ok(import(handle, &bytes[10], 2));
  expect(import(handle, &bytes[10], 8), kInUse);
  expect(import(handle, &bytes[4], 8), ZE_RESULT_ERROR_INVALID_SIZE);
  expect(import(handle, &bytes[10], 24), ZE_RESULT_ERROR_OVERLAPPING_REGIONS);
  EXPECT_EQ(counts().imported_ranges, 2U);
  void* base = nullptr;
  ok(get_base(handle, &bytes[15], &base));
  EXPECT_EQ(base, &bytes[8]);
  ok(release(handle, &bytes[10]));
  expect(get_base(handle, &bytes[8], &base), ZE_RESULT_ERROR_INVALID_ARGUMENT);
  expect(release(handle, &bytes[8]), ZE_RESULT_ERROR_INVALID_ARGUMENT);
  ok(release(handle, &bytes[32]));
}

TEST_F(Import, StaysUnderAPendingCommand) {
  const Imports calls = imports();
  char byte = 0;
  expect(fill(&byte, 'a'), ZE_RESULT_ERROR_INVALID_ARGUMENT);
  ok(calls.import(calls.driver, &byte, 1));
  ze_event_handle_t gate = stall();
  ok(fill(&byte, 'a'));
  expect_death([&] { calls.release(calls.driver, &byte); }, "released under a pending");
  finish(gate);
  ok(calls.release(calls.driver, &byte));
  EXPECT_EQ(byte, 'a');
}

TEST_F(BareProfile, LacksTheLaterFeatures) {
  ze_api_version_t version{};
  ok(zeDriverGetApiVersion(driver, &version));
  EXPECT_EQ(version, ZE_API_VERSION_1_3);
  std::uint32_t extensions = 0;
  ok(zeDriverGetExtensionProperties(driver, &extensions, nullptr));
  EXPECT_EQ(extensions, 0U);
  expect(allocate_relaxed(5 * kGiB), ZE_RESULT_ERROR_UNSUPPORTED_ENUMERATION);
  void* function = nullptr;
  expect(zeDriverGetExtensionFunctionAddress(driver, "zexDriverImportExternalPointer", &function),
         ZE_RESULT_ERROR_INVALID_ARGUMENT);
  const std::array<char, 32> pattern{};
  expect(zeCommandListAppendMemoryFill(list, allocate_resident(32), pattern.data(), 32, 32, nullptr,
                                       0, nullptr),
         ZE_RESULT_ERROR_INVALID_SIZE);
}

TEST_F(OldProfile, HasPageSizesButNoVirtualMemory) {
  std::size_t page = 0;
  ok(zeVirtualMemQueryPageSize(context, devices[0], 5 * kGiB, &page));
  EXPECT_EQ(page, 4 * kGiB);
  void* start = nullptr;
  expect(zeVirtualMemReserve(context, some_hint(), kPage, &start),
         ZE_RESULT_ERROR_UNSUPPORTED_FEATURE);
}

TEST_F(SwitchedProfile, OnlySiblingsReachEachOther) {
  ze_bool_t can_access = 1;
  ok(zeDeviceCanAccessPeer(devices[0], devices[1], &can_access));
  EXPECT_FALSE(can_access);
  expect_death([&] { fill(allocate(1, devices[1]), 'a'); }, "cannot reach");
  char* byte = allocate(1, sub_devices(devices[0])[1]);
  ok(fill(byte, 'a'));
  finish();
  EXPECT_EQ(*byte, 'a');
}

TEST_F(SwitchedProfile, PhysicalMemoryRunsOutWhenItIsMapped) {
  char* start = reserve(24 * kGiB);
  ok(zeVirtualMemMap(context, start, 12 * kGiB, make_physical(12 * kGiB), 0, kReadWrite));
  expect(zeVirtualMemMap(context, start + 12 * kGiB, 12 * kGiB, make_physical(12 * kGiB), 0,
                         kReadWrite),
         ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY);
}

TEST_F(SwitchedProfile, AListTakesTheLastDestroyedHandle) {
  ok(zeCommandListDestroy(list));
  EXPECT_EQ(make_list(devices[1]), list);
}

}  // namespace
}  // namespace streampool::test::ze
