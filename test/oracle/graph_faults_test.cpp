// Faults in calls on GraphMemory, which the oracle's programs do not make.
#include <gtest/gtest.h>

#include <bit>
#include <cstddef>
#include <memory>
#include <vector>

#include "backends/sim/sim_backend.hpp"
#include "src/base/access.hpp"
#include "src/runtime/device_state.hpp"
#include "streampool/streampool.hpp"
#include "test/oracle/faults.hpp"

namespace streampool::oracle {
namespace {

constexpr std::size_t kSize = std::size_t{8} << 20;

template <typename Work>
std::shared_ptr<sim::Graph> capture_graph(const Queue& queue, Work work) {
  sim::Captures& captures =
      *dynamic_cast<sim::Device&>(detail::Access::state(queue.device())->backend()).captures();
  const auto handle = std::bit_cast<engine::QueueHandle>(queue.native());
  captures.begin(handle);
  work();
  return captures.end(handle);
}

void drop_with_no_host_memory(std::shared_ptr<sim::Graph>& graph) {
  Faults::of_this_thread() = {
      .target = Faults::Target::kHostMemory, .is_lasting = true, .is_in_library = true};
  graph.reset();
  Faults::of_this_thread() = {};
}

TEST(RestoredGraphMemory, KeepsABlockThatADroppedGraphFailedToGiveBack) {
  const Device device(Backend::sim);
  const Queue queue(device);
  const Pool pool(device);
  const GraphMemory memory(pool);
  void* block = nullptr;
  {
    const Capture capture(queue, memory);
    capture_graph(queue, [&] { block = pool.allocate(kSize, queue); });
  }
  const std::vector<GraphMemory::Block> saved = memory.live_blocks();
  std::shared_ptr<sim::Graph> keeper;
  {
    const Capture capture(device);
    keeper = capture_graph(queue, [&] { pool.deallocate(block, queue); });
  }
  drop_with_no_host_memory(keeper);
  ASSERT_EQ(memory.live_blocks().size(), 1U) << "the fault did not hold the block back";

  memory.restore(saved);
  pool.trim();  // It tries again to give back what is owed.
  EXPECT_EQ(memory.live_blocks().size(), 1U);
  queue.synchronize();
  void* const next = memory.allocate(kSize, queue);
  EXPECT_NE(next, block);
  memory.restore({});
}

}  // namespace
}  // namespace streampool::oracle
