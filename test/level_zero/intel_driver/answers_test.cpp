// The answers of Debian 12's driver that the backend and the `old` profile rest on.
#include <gtest/gtest.h>

#include <cstdint>
#include <limits>

#include "backends/level_zero/loader.hpp"
#include "streampool/streampool.hpp"

namespace streampool::test {
namespace {

using level_zero::ze;

constexpr std::size_t kPage = std::size_t{64} << 10;

class Answers : public testing::Test {
 protected:
  Answers() {
    std::uint32_t count = 1;
    ze().get_drivers(&count, &driver);
  }

  const Device opened{Backend::level_zero};
  ze_driver_handle_t driver = nullptr;
  ze_context_handle_t context = static_cast<ze_context_handle_t>(opened.native());
  ze_device_handle_t device = static_cast<ze_device_handle_t>(opened.native_device());
};

using PeerAnswers = Answers;

TEST_F(Answers, AreOfVersion13AndGiveNoDeviceStatus) {
  ze_api_version_t version{};
  ze().get_api_version(driver, &version);
  EXPECT_EQ(version, ZE_API_VERSION_1_3);
  EXPECT_EQ(ze().get_device_status.attempt(device), ZE_RESULT_ERROR_UNSUPPORTED_FEATURE);
  EXPECT_EQ(ze().get_context_status.attempt(context), ZE_RESULT_SUCCESS);
}

TEST_F(Answers, GivePageSizesButNoVirtualMemory) {
  std::size_t page = 0;
  ze().query_page_size(context, device, 1, &page);
  EXPECT_EQ(page, kPage);
  ze().query_page_size(context, device, std::size_t{5} << 30, &page);
  EXPECT_EQ(page, std::size_t{4} << 30);

  void* start = nullptr;
  const void* const hint = level_zero::to_pointer(std::uintptr_t{1} << 45);
  EXPECT_EQ(ze().reserve.attempt(context, hint, kPage, &start),
            ZE_RESULT_ERROR_UNSUPPORTED_FEATURE);
  ze_physical_mem_desc_t wanted{.stype = ZE_STRUCTURE_TYPE_PHYSICAL_MEM_DESC, .size = kPage};
  ze_physical_mem_handle_t physical = nullptr;
  EXPECT_EQ(ze().create_physical.attempt(context, device, &wanted, &physical),
            ZE_RESULT_ERROR_UNSUPPORTED_FEATURE);
}

TEST_F(Answers, PutNoLimitOnAFillPattern) {
  std::uint32_t count = 1;
  ze_command_queue_group_properties_t first{.stype =
                                                ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES};
  ze().get_queue_groups(device, &count, &first);
  EXPECT_EQ(first.maxMemoryFillPatternSize, std::numeric_limits<std::size_t>::max());
}

TEST_F(PeerAnswers, MakeNothingResidentOnAPeer) {
  const Device peer(Backend::level_zero, 1);
  const Pool pool(opened);
  void* const block = pool.allocate_sync(kPage);
  EXPECT_TRUE(peer.can_access_peer(opened));
  EXPECT_EQ(ze().make_resident.attempt(
                context, static_cast<ze_device_handle_t>(peer.native_device()), block, kPage),
            ZE_RESULT_ERROR_INVALID_ARGUMENT);
  pool.deallocate_sync(block);
}

}  // namespace
}  // namespace streampool::test
