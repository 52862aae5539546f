#include "test/busy/fixture.hpp"

#include <fmt/core.h>

#include "pool/base/units.hpp"
#include "test/busy/overtaking.hpp"
#include "test/support/eventually.hpp"
#include "test/support/gate.hpp"

namespace streampool::test {
namespace {

using engine::kMiB;

constexpr Workload kOnHost{.threads = 3,
                           .rounds = 40,
                           .blocks_per_round = 12,
                           .rounds_ahead = 6,
                           .largest_block = 24 * kMiB,
                           .live_bytes = 192 * kMiB};

constexpr Workload kOnCuda{.threads = 4,
                           .rounds = 120,
                           .blocks_per_round = 40,
                           .rounds_ahead = 12,
                           .largest_block = 64 * kMiB,
                           .live_bytes = 2048 * kMiB};

}  // namespace

void Busy::SetUp() {
  OnBackend::SetUp();
  if (IsSkipped()) return;
  workload = GetParam() == Backend::cuda ? kOnCuda : kOnHost;
  if (is_under_compute_sanitizer()) workload.rounds /= 12;
  workload.seed = GTEST_FLAG_GET(random_seed);
  kernels = make_kernels(device());
}

Outcome Busy::run(Allocator& allocator) {
  std::uint64_t bytes_to_check = kernels->finish().checked_bytes;
  for (const Release release : kReleases) bytes_to_check += overtake(release, allocator, *kernels);
  const ChurnCounts counts = churn(workload, allocator, *kernels);
  const Tally tally = kernels->finish();

  const PoolStats stats = allocator.pool().stats();
  fmt::print(
      "{} blocks, {} reused across queues, {} refused; {} MiB checked, {} bytes wrong; {} waits; "
      "{} MiB reserved for {} live\n",
      counts.allocations, counts.reuses_across_queues, counts.refusals, tally.checked_bytes / kMiB,
      tally.wrong_bytes, stats.waits, stats.peak_reserved_bytes / kMiB, workload.live_bytes / kMiB);

  EXPECT_EQ(tally.checked_bytes, bytes_to_check + counts.bytes_to_check);
  if (!is_under_compute_sanitizer()) {
    EXPECT_GT(counts.reuses_across_queues, counts.allocations / 100);
    EXPECT_GT(counts.rounds_run_ahead, 0U);
    EXPECT_EQ(counts.queues_dropped_busy > 0, workload.drops_queues);
  }
  return {counts, tally.wrong_bytes};
}

void Busy::expect_intact(Allocator& allocator) {
  const Outcome outcome = run(allocator);
  EXPECT_EQ(outcome.wrong_bytes, 0U);
  EXPECT_EQ(outcome.counts.misaligned, 0U);
  if (!may_run_out) {
    EXPECT_EQ(outcome.counts.refusals, 0U);
  }
  const Pool& pool = allocator.pool();
  EXPECT_EQ(pool.stats().allocated_bytes, 0U);
  // A trim may record the very events that it needs, and they take a moment even on an idle GPU.
  EXPECT_TRUE(eventually([&] {
    pool.trim();
    return pool.stats().reserved_bytes == 0;
  }));
}

}  // namespace streampool::test
