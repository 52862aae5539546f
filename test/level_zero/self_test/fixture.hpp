#pragma once

#include <gtest/gtest.h>
#include <level_zero/loader/ze_loader.h>
#include <level_zero/ze_api.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>

#include "test/level_zero/counts.hpp"

namespace streampool::test::ze {

inline constexpr std::size_t kKiB = std::size_t{1} << 10;
inline constexpr std::size_t kMiB = std::size_t{1} << 20;
inline constexpr std::size_t kGiB = std::size_t{1} << 30;
inline constexpr std::uint64_t kPatience = 20'000'000'000;

/// The validation layer of loader 1.8 refuses a reservation whose hint is null.
inline const void* some_hint() { return reinterpret_cast<void*>(1024 * kGiB); }

inline constexpr auto kReadWrite = ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE;
inline constexpr ze_result_t kInUse = ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE;
inline constexpr ze_result_t kBadEvent = ZE_RESULT_ERROR_INVALID_SYNCHRONIZATION_OBJECT;

// Functions, since each use of GoogleTest's macros takes long to compile.
void expect(ze_result_t result, ze_result_t expected, const char* file = __builtin_FILE(),
            int line = __builtin_LINE());
void ok(ze_result_t result, const char* file = __builtin_FILE(), int line = __builtin_LINE());
void expect_death(const std::function<void()>& action, const char* cause);

/// A context of its own for each test, with a list on the first device.
class Driver : public testing::Test {
 protected:
  struct Imports {
    ze_driver_handle_t driver = nullptr;
    ze_result_t (*import)(ze_driver_handle_t, void*, std::size_t) = nullptr;
    ze_result_t (*release)(ze_driver_handle_t, void*) = nullptr;
    ze_result_t (*get_base)(ze_driver_handle_t, void*, void**) = nullptr;
  };

  void SetUp() override;
  void TearDown() override;

  static Counts counts() { return driver_counts().value(); }
  static std::array<ze_device_handle_t, 2> sub_devices(ze_device_handle_t parent);

  ze_context_handle_t make_context();
  ze_command_list_handle_t make_list(ze_device_handle_t device,
                                     ze_command_queue_mode_t mode = ZE_COMMAND_QUEUE_MODE_DEFAULT);
  /// With no device, for all of them.
  ze_event_pool_handle_t make_pool(ze_event_pool_flags_t flags, ze_device_handle_t device = {});
  ze_event_handle_t make_event(ze_event_pool_handle_t pool = nullptr);
  /// Holds up all that is appended later, until the host signals the result.
  ze_event_handle_t stall();
  /// Opens the gate, if any, and waits for the list.
  void finish(ze_event_handle_t gate = nullptr);
  ze_result_t fill(void* memory, char value, std::size_t size = 1);

  /// It is not resident.
  char* allocate(std::size_t size, ze_device_handle_t device);
  char* allocate_resident(std::size_t size);
  ze_result_t allocate_relaxed(std::size_t size);
  char* reserve(std::size_t size);
  ze_physical_mem_handle_t make_physical(std::size_t size);
  Imports imports();

  ze_driver_handle_t driver = nullptr;
  std::array<ze_device_handle_t, 2> devices{};
  ze_context_handle_t context = nullptr;
  ze_command_list_handle_t list = nullptr;
};

}  // namespace streampool::test::ze
