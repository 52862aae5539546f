#include "test/backends/cuda_fixture.hpp"

#include <algorithm>
#include <vector>

void streampool::stand_in::PrintTo(const Objects& objects, std::ostream* stream) {
  *stream << objects.streams << " streams, " << objects.events << " events, " << objects.pages
          << " pages, " << objects.reservations << " reservations, " << objects.regions
          << " regions, " << objects.user_objects << " user objects";
}

namespace streampool::test {
namespace {

using engine::EventHandle;
using engine::MemoryKind;

void use_pages(engine::PageProvider& pages) {
  const std::size_t size = pages.granularity();
  const engine::Extent range{pages.reserve(size, size, 0).value(), size};
  const engine::PageHandle page = pages.create(size).value();
  EXPECT_TRUE(pages.map(range, page, 0));
  EXPECT_TRUE(pages.set_access(range, engine::Access::kReadWrite));
  EXPECT_EQ(pages.access(range.address), engine::Access::kReadWrite);
  pages.unmap(range);
  pages.destroy(page);
  pages.unreserve(range);
}

void use_kind(engine::Backend& device, MemoryKind kind, engine::QueueHandle queue) {
  engine::CommandProvider& commands = *device.commands();
  EXPECT_GT(device.memory_of(kind)->info().total_bytes, 0U);
  const CudaSegment segment(device, kind);
  commands.fill(queue, {segment.address(), 1}, std::array{std::byte{7}});
  if (kind == MemoryKind::kShared && device.capabilities(engine::Reach::kOwnShared).concurrent) {
    commands.advise(queue, segment.extent(), engine::Advice::kPreferHost, true);
    commands.prefetch(queue, segment.extent(), engine::Place::kHost);
  }
  unsigned char seen = 0;
  commands.copy(queue, address_of(&seen), segment.address(), 1);
  device.queues().synchronize(queue);
  EXPECT_EQ(seen, 7);
}

void use_imports(engine::ImportProvider& imports) {
  std::vector<std::byte> memory(engine::kKiB);
  const engine::Extent range{address_of(memory.data()), memory.size()};
  ASSERT_TRUE(imports.import_range(range));
  imports.release_range(range);
}

void use_queue(engine::QueueProvider& queues, engine::QueueHandle queue) {
  queues.check_queue(queue);
  EXPECT_TRUE(queues.identify(queue));
  queues.submit(queue, [] {});
  const EventHandle event = queues.record(queue, queues.record(queue, EventHandle::kNone));
  const engine::QueueHandle waiter = queues.create_queue();
  queues.wait(waiter, event);
  queues.wait(queue, event);
  queues.await(event);
  queues.synchronize(waiter);
  EXPECT_TRUE(queues.is_finished(event));
  queues.destroy_event(event);
  queues.destroy_queue(waiter);
}

}  // namespace

void CudaTest::use_everything(engine::Backend& device, engine::QueueHandle queue) {
  for (const MemoryKind kind : kCudaKinds) {
    if (device.memory_of(kind) != nullptr) {
      use_kind(device, kind, queue);
    }
  }
  if (device.imports() != nullptr) {
    use_imports(*device.imports());
  }
  if (device.pages() != nullptr) {
    use_pages(*device.pages());
  }
  use_queue(device.queues(), queue);
}

void CudaKindsTest::SetUp() {
  CudaTest::SetUp();
  const auto is_lacking = [&](MemoryKind kind) { return backend->memory_of(kind) == nullptr; };
  if (backend != nullptr &&
      (std::ranges::any_of(kCudaKinds, is_lacking) || backend->imports() == nullptr ||
       !backend->capabilities(engine::Reach::kOwnShared).concurrent)) {
    GTEST_SKIP() << "the device lacks a kind of memory, imports or prefetching";
  }
}

stand_in::Objects StandIn::objects() const {
  stand_in::Objects objects;
  EXPECT_EQ(count_objects(&objects), CUDA_SUCCESS);
  return objects;
}

void CudaStandInTest::SetUp() {
  CudaTest::SetUp();
  if (backend != nullptr && StandIn().intercept == nullptr) {
    GTEST_SKIP() << "only the stand-in's calls can be made to fail";
  }
}

}  // namespace streampool::test
