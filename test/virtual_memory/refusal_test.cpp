// Simulated drivers that say no.
#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "backends/sim/sim_backend.hpp"
#include "src/base/access.hpp"
#include "src/runtime/device_registry.hpp"
#include "test/virtual_memory/fixture.hpp"

namespace streampool::test {
namespace {

using engine::Address;
using engine::Extent;
using engine::PageHandle;

constexpr std::size_t kGranule = 2 * kMebibyte;

Device to_device(std::unique_ptr<engine::Backend> backend) {
  return detail::Access::handle<Device>(
      detail::DeviceFamily::open(Backend::sim)->add(std::move(backend)).share());
}

Device simulate(const sim::Hardware& hardware) {
  return to_device(std::make_unique<sim::Device>(hardware));
}

/// Runs out of page tables once, after a number of calls that need them.
class ShortOfTables final : public engine::Backend, engine::PageProvider {
 public:
  explicit ShortOfTables(int calls_left) : calls_left_(calls_left) {}

  std::string name() override { return device_.name(); }
  int ordinal() override { return 0; }
  engine::MemoryProvider& memory() override { return device_.memory(); }
  engine::PageProvider* pages() override { return this; }
  bool prefers_mapping() override { return true; }
  engine::QueueProvider& queues() override { return device_.queues(); }

 private:
  std::size_t granularity() override { return pages_.granularity(); }
  std::size_t recommended_granularity() override { return pages_.recommended_granularity(); }
  std::optional<Address> reserve(std::size_t size, std::size_t alignment, Address hint) override {
    return pages_.reserve(size, alignment, hint);
  }
  void unreserve(Extent reservation) override { pages_.unreserve(reservation); }
  std::optional<PageHandle> create(std::size_t size) override { return pages_.create(size); }
  void destroy(PageHandle page) override { pages_.destroy(page); }
  bool maps_parts() override { return pages_.maps_parts(); }
  bool map(Extent where, PageHandle page, std::size_t offset) override {
    return calls_left_-- != 0 && pages_.map(where, page, offset);
  }
  void unmap(Extent mappings) override { pages_.unmap(mappings); }
  bool set_access(Extent mappings, engine::Access access) override {
    return calls_left_-- != 0 && pages_.set_access(mappings, access);
  }
  engine::Access access(Address address) override { return pages_.access(address); }

  sim::Device device_;
  engine::PageProvider& pages_ = *device_.pages();
  int calls_left_;
};

TEST(Refusal, ADeviceThatCannotMap) {
  const Device device = simulate({.can_map = false});
  const VirtualMemoryInfo info = virtual_memory_info(device);
  EXPECT_FALSE(info.supported);
  EXPECT_EQ(info.minimum_granularity, 0U);

  const auto is_unsupported = [](const std::function<void()>& action) {
    return is_refused(ErrorCode::unsupported, "does not support virtual memory", action);
  };
  EXPECT_TRUE(is_unsupported([&] { AddressRange(device, kGranule); }));
  EXPECT_TRUE(is_unsupported([&] { PhysicalMemory(device, kGranule); }));
  EXPECT_TRUE(is_unsupported([&] { GrowableBuffer(kGranule, Queue(device)); }));

  const Device able(Backend::sim);
  Mapping mapping(AddressRange(able, kGranule), 0, PhysicalMemory(able, kGranule));
  EXPECT_TRUE(is_unsupported([&] { mapping.set_access(AccessMode::read, device); }));
}

TEST(Refusal, OfAddresses) {
  const Device device = simulate({.largest_reservation = 4 * kGranule});
  EXPECT_THROW(AddressRange(device, 5 * kGranule), OutOfMemory);
  EXPECT_THROW(GrowableBuffer(5 * kGranule, Queue(device)), OutOfMemory);
  EXPECT_EQ(AddressRange(device, 4 * kGranule).size(), 4 * kGranule);
}

TEST(Refusal, OfMemoryComesOnlyAfterTheLastByte) {
  constexpr std::size_t kTotal = 50 * kGranule;
  GrowableBuffer buffer(2 * kTotal, Queue(simulate({.memory_bytes = kTotal})));
  buffer.resize(kTotal);
  EXPECT_THROW(buffer.resize(kTotal + 1), OutOfMemory);
  EXPECT_EQ(buffer.size(), kTotal);
}

TEST(Refusal, OfPageTablesUndoesAMapping) {
  for (const int calls : {0, 1}) {
    const Device device = to_device(std::make_unique<ShortOfTables>(calls));
    const AddressRange range(device, kGranule);
    const PhysicalMemory memory(device, kGranule);
    EXPECT_THROW(Mapping(range, 0, memory), OutOfMemory);
    EXPECT_EQ(Mapping(range, 0, memory).access(), AccessMode::read_write);
  }
}

TEST(Refusal, HalfwayThroughGrowthUndoesAllOfIt) {
  constexpr std::size_t kSize = 100 * kMebibyte;
  for (const int calls : {2, 3, 6, 7}) {
    const Device device = to_device(std::make_unique<ShortOfTables>(calls));
    GrowableBuffer buffer(kSize, Queue(device));
    buffer.resize(1);
    const std::size_t free_bytes = device.memory_info().free_bytes;
    EXPECT_THROW(buffer.resize(kSize), OutOfMemory);
    EXPECT_EQ(buffer.size(), 1U);
    EXPECT_EQ(buffer.capacity(), kGranule);
    EXPECT_EQ(device.memory_info().free_bytes, free_bytes);
    buffer.resize(kSize);
    EXPECT_EQ(buffer.capacity(), kSize);
  }
}

}  // namespace
}  // namespace streampool::test
