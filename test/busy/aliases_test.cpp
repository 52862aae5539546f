// Two addresses of one page need agree only between whole operations, and under programmatic
// dependent launch a kernel starts before the last one has ended.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "streampool/streampool.hpp"
#include "test/busy/kernels.hpp"
#include "test/support/on_backend.hpp"

namespace streampool::test {
namespace {

/// The host runs the same steps as plain tasks.
class Aliases : public OnBackend {
 protected:
  void SetUp() override {
    OnBackend::SetUp();
    if (IsSkipped()) return;
    if (!virtual_memory_info(device()).supported) GTEST_SKIP() << device().name() << " cannot map";
    kernels_ = GetParam() == Backend::cuda ? make_dependent_cuda_kernels(device())
                                           : make_host_kernels(device());
    if (kernels_ == nullptr) GTEST_SKIP() << device().name() << " is older than sm_90";
  }

  /// Takes two holes in turn as one block and as two, and uses `touched` bytes of each hole.
  void expect_agreement(std::size_t hole, std::size_t touched) {
    constexpr int kRounds = 80;
    const Pool pool(device(), "mapping=on,limit=" + std::to_string(4 * hole));
    // With one queue the pool records no events, which would part the kernels.
    const Queue queue(device());
    const auto allocate = [&](std::size_t size) { return Buffer(pool, size, queue); };

    std::array blocks{allocate(hole), allocate(hole), allocate(hole), allocate(hole)};
    const std::array holes{blocks[0].data(), blocks[2].data()};
    const std::array neighbours{fill(queue, blocks[1].data(), hole),
                                fill(queue, blocks[3].data(), hole)};
    blocks[0].reset();
    blocks[2].reset();

    for (int round = 0; round < kRounds; ++round) {
      // Once the window is mapped, the host gets ahead, so that the kernels run back to back.
      if (round == 1) kernels_->delay(queue.native(), std::chrono::milliseconds(50));
      {
        const Buffer window = allocate(2 * hole);
        ASSERT_EQ(std::ranges::count(holes, window.data()), 0);
        use(queue, {window.data(), window.data<std::byte>() + hole}, touched);
      }
      const Buffer first = allocate(hole);
      const Buffer second = allocate(hole);
      const std::array in_heap{first.data(), second.data()};
      ASSERT_TRUE(std::ranges::is_permutation(in_heap, holes));
      use(queue, in_heap, touched);
    }
    for (const Contents& neighbour : neighbours) kernels_->check(queue.native(), neighbour);

    const Tally tally = kernels_->finish();
    EXPECT_GT(pool.stats().stitches, 0U);
    EXPECT_EQ(pool.stats().peak_reserved_bytes, 4 * hole);
    EXPECT_EQ(tally.checked_bytes, kRounds * 4 * touched + 2 * hole);
    EXPECT_EQ(tally.wrong_bytes, 0U);
  }

 private:
  Contents fill(const Queue& queue, void* data, std::size_t size) {
    const Contents contents{data, size, ++patterns_};
    kernels_->fill(queue.native(), contents);
    return contents;
  }

  void use(const Queue& queue, std::array<void*, 2> places, std::size_t size) {
    for (const Contents& contents : {fill(queue, places[0], size), fill(queue, places[1], size)}) {
      kernels_->check(queue.native(), contents);
    }
  }

  std::unique_ptr<Kernels> kernels_;
  std::uint32_t patterns_ = 0;
};

TEST_P(Aliases, AgreeOnWholePages) { expect_agreement(4 * kMebibyte, 4 * kMebibyte); }

TEST_P(Aliases, AgreeOnBytesThatStayInTheCaches) {
  expect_agreement(2 * kMebibyte, 16 * kKibibyte);
}

INSTANTIATE_TEST_SUITE_P(, Aliases, backends_with_bytes(), Aliases::name);

}  // namespace
}  // namespace streampool::test
