#include "test/level_zero/self_test/fixture.hpp"

namespace streampool::test::ze {

void expect(ze_result_t result, ze_result_t expected, const char* file, int line) {
  if (result == expected) return;
  ADD_FAILURE_AT(file, line) << std::hex << "0x" << result << " came instead of 0x" << expected;
}

void ok(ze_result_t result, const char* file, int line) {
  expect(result, ZE_RESULT_SUCCESS, file, line);
}

void expect_death(const std::function<void()>& action, const char* cause) {
  // A child that is only forked has no engines.
  testing::GTEST_FLAG(death_test_style) = "threadsafe";
  EXPECT_DEATH(action(), cause);
}

void Driver::SetUp() {
  ASSERT_EQ(zeInit(ZE_INIT_FLAG_GPU_ONLY), ZE_RESULT_SUCCESS);
  ASSERT_TRUE(driver_counts().has_value());
  std::uint32_t count = 1;
  ok(zeDriverGet(&count, &driver));
  count = devices.size();
  ok(zeDeviceGet(driver, &count, devices.data()));
  context = make_context();
  list = make_list(devices[0]);
}

void Driver::TearDown() {
  if (context != nullptr) ok(zeContextDestroy(context));
}

std::array<ze_device_handle_t, 2> Driver::sub_devices(ze_device_handle_t parent) {
  std::array<ze_device_handle_t, 2> result{};
  std::uint32_t count = result.size();
  ok(zeDeviceGetSubDevices(parent, &count, result.data()));
  return result;
}

ze_context_handle_t Driver::make_context() {
  const ze_context_desc_t description = {ZE_STRUCTURE_TYPE_CONTEXT_DESC};
  ze_context_handle_t result = nullptr;
  ok(zeContextCreate(driver, &description, &result));
  return result;
}

ze_command_list_handle_t Driver::make_list(ze_device_handle_t device,
                                           ze_command_queue_mode_t mode) {
  const ze_command_queue_desc_t queue = {.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
                                         .mode = mode};
  ze_command_list_handle_t result = nullptr;
  ok(zeCommandListCreateImmediate(context, device, &queue, &result));
  return result;
}

ze_event_pool_handle_t Driver::make_pool(ze_event_pool_flags_t flags, ze_device_handle_t device) {
  const ze_event_pool_desc_t description = {ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, nullptr, flags, 1};
  ze_event_pool_handle_t result = nullptr;
  ok(zeEventPoolCreate(context, &description, device == nullptr ? 0 : 1, &device, &result));
  return result;
}

ze_event_handle_t Driver::make_event(ze_event_pool_handle_t pool) {
  if (pool == nullptr) pool = make_pool(ZE_EVENT_POOL_FLAG_HOST_VISIBLE);
  const ze_event_desc_t description = {.stype = ZE_STRUCTURE_TYPE_EVENT_DESC,
                                       .signal = ZE_EVENT_SCOPE_FLAG_HOST};
  ze_event_handle_t result = nullptr;
  ok(zeEventCreate(pool, &description, &result));
  return result;
}

ze_event_handle_t Driver::stall() {
  ze_event_handle_t gate = make_event();
  ok(zeCommandListAppendWaitOnEvents(list, 1, &gate));
  return gate;
}

void Driver::finish(ze_event_handle_t gate) {
  ze_event_handle_t done = make_event();
  ok(zeCommandListAppendBarrier(list, done, 0, nullptr));
  if (gate != nullptr) ok(zeEventHostSignal(gate));
  ok(zeEventHostSynchronize(done, kPatience));
}

ze_result_t Driver::fill(void* memory, char value, std::size_t size) {
  return zeCommandListAppendMemoryFill(list, memory, &value, 1, size, nullptr, 0, nullptr);
}

char* Driver::allocate(std::size_t size, ze_device_handle_t device) {
  const ze_device_mem_alloc_desc_t description = {ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
  void* result = nullptr;
  ok(zeMemAllocDevice(context, &description, size, 0, device, &result));
  return static_cast<char*>(result);
}

char* Driver::allocate_resident(std::size_t size) {
  char* result = allocate(size, devices[0]);
  ok(zeContextMakeMemoryResident(context, devices[0], result, size));
  return result;
}

ze_result_t Driver::allocate_relaxed(std::size_t size) {
  const ze_relaxed_allocation_limits_exp_desc_t limits = {
      ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC, nullptr,
      ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE};
  const ze_device_mem_alloc_desc_t description = {ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC, &limits};
  void* result = nullptr;
  return zeMemAllocDevice(context, &description, size, 0, devices[0], &result);
}

char* Driver::reserve(std::size_t size) {
  void* result = nullptr;
  ok(zeVirtualMemReserve(context, some_hint(), size, &result));
  return static_cast<char*>(result);
}

ze_physical_mem_handle_t Driver::make_physical(std::size_t size) {
  ze_physical_mem_desc_t description = {.stype = ZE_STRUCTURE_TYPE_PHYSICAL_MEM_DESC, .size = size};
  ze_physical_mem_handle_t result = nullptr;
  ok(zePhysicalMemCreate(context, devices[0], &description, &result));
  return result;
}

Driver::Imports Driver::imports() {
  Imports result;
  const auto find = [&](const char* name, auto& function) {
    ok(zeDriverGetExtensionFunctionAddress(driver, name, reinterpret_cast<void**>(&function)));
  };
  find("zexDriverImportExternalPointer", result.import);
  find("zexDriverReleaseImportedPointer", result.release);
  find("zexDriverGetHostPointerBaseAddress", result.get_base);
  ok(zelLoaderTranslateHandle(ZEL_HANDLE_DRIVER, driver, reinterpret_cast<void**>(&result.driver)));
  return result;
}

}  // namespace streampool::test::ze
