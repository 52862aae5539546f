#include "test/backends/level_zero_fixture.hpp"

#include <span>

#include "test/support/eventually.hpp"

namespace streampool::test {

void LevelZero::SetUp() {
  backend = level_zero::open(0);
  ASSERT_TRUE(ze::driver_counts()) << "this program needs the test driver";
  queue = queues().create_queue();
}

void LevelZero::TearDown() {
  ze::set_fault({});
  backend.reset();
  EXPECT_TRUE(eventually([] { return counts().contexts == 0; }));
  const ze::Counts left = counts();
  EXPECT_EQ(left.lists + left.events + left.event_pools + left.mappings + left.imported_ranges, 0U);
  EXPECT_EQ(left.device_bytes + left.host_bytes + left.shared_bytes + left.physical_bytes +
                left.reserved_bytes,
            0U);
}

ze_driver_handle_t LevelZero::driver() {
  std::uint32_t count = 1;
  ze_driver_handle_t first = nullptr;
  level_zero::ze().get_drivers(&count, &first);
  return first;
}

ze_device_handle_t LevelZero::native_device(engine::Backend& backend) {
  return static_cast<ze_device_handle_t>(backend.native_device());
}

void LevelZero::store(engine::Backend& backend, Extent memory, std::uint8_t value) {
  const QueueHandle own = backend.queues().create_queue();
  backend.commands()->fill(own, memory, std::as_bytes(std::span(&value, 1)));
  backend.queues().synchronize(own);
  backend.queues().destroy_queue(own);
}

std::uint8_t LevelZero::load(engine::Backend& backend, Address address) {
  std::uint8_t value = 0;
  const QueueHandle own = backend.queues().create_queue();
  backend.commands()->copy(own, reinterpret_cast<Address>(&value), address, 1);
  backend.queues().synchronize(own);
  backend.queues().destroy_queue(own);
  return value;
}

}  // namespace streampool::test
