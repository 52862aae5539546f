// Random captures on the simulated device, checked against the graph that comes of them.
#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <random>
#include <set>
#include <vector>

#include "streampool/streampool.hpp"
#include "test/graph/recording.hpp"

namespace streampool::test {
namespace {

using Node = sim::Graph::Node;

struct Use {
  int block = 0;
  engine::Extent memory;
};

struct Live {
  Use use;
  /// Those that have used it, or may.
  std::set<std::size_t> queues;
};

class Program {
 public:
  explicit Program(unsigned seed) : random_(seed) {}

  /// One use for each node, in their order.
  std::vector<Use> run(const Pool& pool, const std::vector<Queue>& queues) {
    for (const Queue& queue : queues) queue.wait(queues[0]);
    for (int step = 0; step < 300; ++step) {
      const std::size_t on = pick(queues.size());
      const std::size_t action = pick(10);
      if (action < 3 || live_.empty()) {
        const std::size_t size = (1 + pick(6)) << (pick(2) == 0 ? 12 : 20);
        void* const block = pool.allocate(size, queues[on], std::size_t{256} << pick(6));
        live_.push_back({{step, {reinterpret_cast<engine::Address>(block), size}}, {on}});
        if (pick(4) != 0) touch(queues[on], live_.back());
      } else if (action < 5) {
        share(pool, queues, on);
      } else if (action < 8) {
        release(pool, queues, pick(live_.size()));
      } else {
        queues[on].wait(queues[pick(queues.size())]);
      }
    }
    while (!live_.empty()) release(pool, queues, 0);
    return uses_;
  }

 private:
  std::size_t pick(std::size_t count) { return random_() % count; }
  static void* address_of(const Live& block) {
    return reinterpret_cast<void*>(block.use.memory.address);
  }

  void touch(const Queue& queue, const Live& block) {
    queue.submit([] {});
    uses_.push_back(block.use);
  }

  void share(const Pool& pool, const std::vector<Queue>& queues, std::size_t on) {
    Live& block = live_[pick(live_.size())];
    queues[on].wait(queues[*block.queues.begin()]);
    for (const std::size_t user : block.queues) pool.record_use(address_of(block), queues[user]);
    pool.record_use(address_of(block), queues[on]);
    block.queues.insert(on);
    touch(queues[on], block);
  }

  void release(const Pool& pool, const std::vector<Queue>& queues, std::size_t index) {
    const Live block = live_[index];
    live_.erase(live_.begin() + static_cast<std::ptrdiff_t>(index));
    // Any queue may free a block that has no use yet, or whose users are all on record.
    const bool is_unused = std::ranges::count(uses_, block.use.block, &Use::block) == 0;
    const bool is_free_to_choose = is_unused || block.queues.size() > 1;
    pool.deallocate(address_of(block),
                    queues[is_free_to_choose ? pick(queues.size()) : *block.queues.begin()]);
  }

  std::mt19937 random_;
  std::vector<Live> live_;
  std::vector<Use> uses_;
};

TEST(RandomCaptures, OrderEveryTwoUsesOfAByteByDifferentBlocks) {
  const Device device(Backend::sim);
  const std::vector queues{Queue(device), Queue(device), Queue(device), Queue(device)};
  std::size_t reuses = 0;
  for (unsigned seed = 0; seed < 60; ++seed) {
    const Pool pool(device);
    const Capture capture(device);
    Recording graph(queues[0]);
    const std::vector<Use> uses = Program(seed).run(pool, queues);
    ASSERT_TRUE(graph.end());
    const auto& nodes = graph.simulated().nodes();
    ASSERT_EQ(nodes.size(), uses.size());

    std::map<const Node*, std::set<const Node*>> ancestors;
    for (std::size_t later = 0; later < nodes.size(); ++later) {
      std::set<const Node*>& before = ancestors[nodes[later].get()];
      for (const Node* node : nodes[later]->predecessors) {
        before.insert(node);
        before.insert(ancestors[node].begin(), ancestors[node].end());
      }
      for (std::size_t earlier = 0; earlier < later; ++earlier) {
        if (uses[earlier].block == uses[later].block ||
            !uses[earlier].memory.overlaps(uses[later].memory)) {
          continue;
        }
        ++reuses;
        ASSERT_LT(uses[earlier].block, uses[later].block) << "seed " << seed;
        ASSERT_TRUE(before.contains(nodes[earlier].get())) << "seed " << seed;
      }
    }
    graph.drop();
    EXPECT_EQ(pool.stats().allocated_bytes, 0U);
  }
  EXPECT_GT(reuses, 1000U);
}

}  // namespace
}  // namespace streampool::test
