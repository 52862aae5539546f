#include "test/backends/cuda_fixture.hpp"

namespace streampool::test {
namespace {

using engine::EventHandle;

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

void use_queue(engine::QueueProvider& queues, engine::QueueHandle queue) {
  queues.check_queue(queue);
  EXPECT_TRUE(queues.identify(queue));
  queues.submit(queue, [] {});
  const EventHandle event = queues.record(queue, queues.record(queue, EventHandle::kNone));
  const engine::QueueHandle waiter = queues.create_queue();
  queues.wait(waiter, event);
  queues.wait(queue, event);
  queues.synchronize(waiter);
  EXPECT_TRUE(queues.is_finished(event));
  queues.destroy_event(event);
  queues.destroy_queue(waiter);
}

}  // namespace

void CudaTest::use_everything(engine::Backend& device, engine::QueueHandle queue) {
  constexpr std::size_t kSlabSize = 2 * engine::kMiB;
  EXPECT_GT(device.memory().info().total_bytes, 0U);
  device.memory().deallocate({device.memory().allocate(kSlabSize).value(), kSlabSize});
  if (device.pages() != nullptr) {
    use_pages(*device.pages());
  }
  use_queue(device.queues(), queue);
}

}  // namespace streampool::test
