// Real kernels on two queues that run at different speeds. Each block is painted and later checked,
// so memory that changes hands too early shows as wrong words.
#include <gtest/gtest.h>

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <random>
#include <thread>
#include <tuple>
#include <vector>

#include "test/sycl/fixture.hpp"

namespace streampool::test {
namespace {

constexpr std::size_t kLiveBlocks = 6;
constexpr std::size_t kLargestBlock = 640 << 10;
/// Three segments, of which one always has at most one live block: the least that is sure to fit.
constexpr std::size_t kTightSize = 6 * kMiB;

class Allocator {
 public:
  virtual ~Allocator() = default;
  /// Work on the block follows `ready`.
  virtual void* allocate(sycl::queue& queue, std::size_t size, sycl::event& ready) = 0;
  virtual void free(sycl::queue& queue, void* block, const sycl::event& last_use) = 0;
};

enum class Form { kQueue, kHandler, kHandlerOfUnknownQueue };

class PoolAllocator final : public Allocator {
 public:
  PoolAllocator(syclex::memory_pool pool, Form form) : pool_(std::move(pool)), form_(form) {}

  void* allocate(sycl::queue& queue, std::size_t size, sycl::event& ready) override {
    if (form_ == Form::kQueue) return syclex::async_malloc_from_pool(queue, size, pool_);
    void* block = nullptr;
    ready = submit(queue, [&](sycl::handler& handler) {
      block = syclex::async_malloc_from_pool(handler, size, pool_);
    });
    return block;
  }

  void free(sycl::queue& queue, void* block, const sycl::event& last_use) override {
    if (form_ == Form::kQueue) return syclex::async_free(queue, block);
    submit(queue, [&](sycl::handler& handler) {
      handler.depends_on(last_use);
      syclex::async_free(handler, block);
    });
  }

 private:
  sycl::event submit(sycl::queue& queue, const std::function<void(sycl::handler&)>& group) const {
    return form_ == Form::kHandler ? syclex::submit_with_event(queue, group) : queue.submit(group);
  }

  const syclex::memory_pool pool_;
  const Form form_;
};

/// Hands a freed block to the next caller, whatever work is pending on it.
class UnsafeAllocator final : public Allocator {
 public:
  UnsafeAllocator(sycl::queue queue, Kind kind) : queue_(std::move(queue)), kind_(kind) {}
  ~UnsafeAllocator() override {
    for (void* const block : freed_) sycl::free(block, queue_);
  }

  void* allocate(sycl::queue& /*queue*/, std::size_t /*size*/, sycl::event& /*ready*/) override {
    if (freed_.empty()) return sycl::malloc(kLargestBlock, queue_, kind_);
    void* const block = freed_.back();
    freed_.pop_back();
    return block;
  }

  void free(sycl::queue& /*queue*/, void* block, const sycl::event& /*last_use*/) override {
    freed_.push_back(block);
  }

 private:
  const sycl::queue queue_;
  const Kind kind_;
  std::vector<void*> freed_;
};

class Busy : public Sycl, public testing::WithParamInterface<std::tuple<Kind, Order>> {
 protected:
  ~Busy() override { sycl::free(wrong_words_, context); }

  /// Gives the count of wrong words.
  std::uint32_t run(Allocator& allocator, std::uint32_t seed = 1) {
    std::mt19937 random(seed);
    std::array queues{make_queue(order), make_queue(order)};
    std::deque<Block> live;
    std::vector<sycl::event> checks;
    for (std::uint32_t tag = seed << 16; checks.size() < 200; ++tag) {
      const std::size_t owner = random() % queues.size();
      const std::size_t size = random() % 3 == 0 ? random() % 4096 : random() % kLargestBlock;
      live.push_back(take(allocator, queues[owner], owner, size / 4 + 1, tag));
      if (live.size() < kLiveBlocks) continue;
      const Block oldest = live.front();
      live.pop_front();
      checks.push_back(give_back(allocator, queues[oldest.owner], oldest, random() % 4 == 0));
      if (drops_queues && random() % 8 == 0) queues[oldest.owner] = make_queue(order);
    }
    for (const Block& block : live) {
      checks.push_back(give_back(allocator, queues[block.owner], block, false));
    }
    sycl::event::wait(checks);
    for (sycl::queue& one : queues) one.wait();
    return *wrong_words_;
  }

  void expect_intact_in_tight_pool(Form form, const std::string& knobs = {}) {
    const syclex::memory_pool pool = limited_pool(kTightSize, kind, knobs);
    PoolAllocator allocator(pool, form);
    EXPECT_EQ(run(allocator), 0);
    EXPECT_LE(pool.native().stats().peak_reserved_bytes, kTightSize);
    EXPECT_EQ(pool.get_used_size_current(), 0);
  }

  const Kind kind = std::get<Kind>(GetParam());
  const Order order = std::get<Order>(GetParam());
  bool drops_queues = false;

 private:
  struct Block {
    std::uint32_t* words = nullptr;
    std::size_t count = 0;
    std::uint32_t tag = 0;
    std::size_t owner = 0;
    sycl::event painted;
  };

  static Block take(Allocator& allocator, sycl::queue& on, std::size_t owner, std::size_t count,
                    std::uint32_t tag) {
    sycl::event ready;
    auto* const words = static_cast<std::uint32_t*>(allocator.allocate(on, 4 * count, ready));
    return {words, count, tag, owner,
            on.parallel_for(sycl::range(count), ready, [=](sycl::id<1> i) { words[i] = tag; })};
  }

  sycl::event give_back(Allocator& allocator, sycl::queue& on, const Block& block, bool is_late) {
    std::vector after{block.painted};
    if (is_late) {
      after.push_back(on.submit([](sycl::handler& handler) {
        handler.host_task([] { std::this_thread::sleep_for(std::chrono::milliseconds(2)); });
      }));
    }
    const sycl::event checked = on.parallel_for(
        sycl::range(block.count), after,
        [words = block.words, tag = block.tag, wrong = wrong_words_](sycl::id<1> i) {
          using Counter = sycl::atomic_ref<std::uint32_t, sycl::memory_order::relaxed,
                                           sycl::memory_scope::device>;
          if (words[i] != tag) Counter(*wrong).fetch_add(1);
        });
    allocator.free(on, block.words, checked);
    return checked;
  }

  std::uint32_t* const wrong_words_ =
      new (sycl::malloc_shared<std::uint32_t>(1, queue)) std::uint32_t();
};

TEST_P(Busy, QueuesKeepTheirBytesInTheDefaultPool) {
  PoolAllocator allocator(default_pool(kind), Form::kQueue);
  EXPECT_EQ(run(allocator), 0);
}

TEST_P(Busy, QueuesKeepTheirBytesInATightPool) { expect_intact_in_tight_pool(Form::kQueue); }

TEST_P(Busy, CommandGroupsKeepTheirBytesInATightPool) {
  expect_intact_in_tight_pool(Form::kHandler);
}

TEST_P(Busy, CommandGroupsOfUnknownQueuesKeepTheirBytesInATightPool) {
  expect_intact_in_tight_pool(Form::kHandlerOfUnknownQueue);
}

TEST_P(Busy, QueuesKeepTheirBytesWhenDroppedWithWorkPending) {
  drops_queues = true;
  expect_intact_in_tight_pool(Form::kQueue);
}

TEST_P(Busy, QueuesKeepTheirBytesWhenThePoolClearsBlocksAndPrefersWaits) {
  expect_intact_in_tight_pool(Form::kQueue, "zero_init=true,max_pending=0");
}

TEST_P(Busy, ThreadsKeepTheirBytesInOnePool) {
  PoolAllocator allocator(limited_pool(4 * kTightSize, kind), Form::kQueue);
  std::thread other([&] { run(allocator, 2); });
  run(allocator, 3);
  other.join();
  EXPECT_EQ(run(allocator), 0);  // The count is of all three runs.
}

TEST_P(Busy, AnUnsafeAllocatorFails) {
  UnsafeAllocator allocator(queue, kind);
  EXPECT_GT(run(allocator), 0);
}

INSTANTIATE_TEST_SUITE_P(All, Busy,
                         testing::Combine(testing::Values(Kind::device, Kind::host, Kind::shared),
                                          testing::Values(Order::kInOrder, Order::kOutOfOrder)),
                         [](const auto& info) {
                           return name_of(std::get<Kind>(info.param)) + "_" +
                                  name_of(std::get<Order>(info.param));
                         });

}  // namespace
}  // namespace streampool::test
