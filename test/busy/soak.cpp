// Sixteen threads and 64 streams on a device that is nearly full, with every block checked.
#include <fmt/core.h>

#include <array>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <optional>
#include <random>
#include <span>
#include <string_view>

#include "test/busy/churn.hpp"
#include "test/busy/queue_allocator.hpp"
#include "test/support/driver_usage.hpp"
#include "test/support/eventually.hpp"
#include "test/support/on_backend.hpp"

namespace streampool::test {
namespace {

constexpr std::string_view kUsage = R"(usage: soak cuda|host [SECONDS [MEBIBYTES [SEED]]]
  SECONDS    120 by default
  MEBIBYTES  the pool's limit, from 128; by default, or if 0, all the GPU's free memory but 1 GiB, or
             half the host's
)";

struct Options {
  Backend backend = Backend::cuda;
  std::uint32_t seconds = 120;
  std::uint32_t mebibytes = 0;
  std::uint32_t seed = std::random_device()();
};

std::optional<Options> parse(std::span<char* const> words) {
  Options options;
  const std::array numbers{&options.seconds, &options.mebibytes, &options.seed};
  if (words.empty() || words.size() > 1 + numbers.size()) return std::nullopt;
  if (words[0] == to_string(Backend::host)) options.backend = Backend::host;
  if (words[0] != to_string(options.backend)) return std::nullopt;
  for (std::size_t index = 1; index < words.size(); ++index) {
    const std::string_view word = words[index];
    const auto [end, error] = std::from_chars(word.begin(), word.end(), *numbers.at(index - 1));
    if (error != std::errc() || end != word.end()) return std::nullopt;
  }
  if (options.mebibytes != 0 && options.mebibytes < 128) return std::nullopt;
  return options;
}

/// The driver needs some memory for the streams that come and go.
std::size_t usual_limit(const Device& device) {
  const std::size_t free = device.memory_info().free_bytes;
  return device.backend() == Backend::cuda && free > 2 * kGibibyte ? free - kGibibyte : free / 2;
}

Workload workload_under(std::size_t limit, const Options& options) {
  return {.threads = 16,
          .queues_per_thread = 4,
          .rounds = 16,
          .duration = std::chrono::seconds(options.seconds),
          .blocks_per_round = 24,
          .rounds_ahead = 6,
          .largest_block = limit / 32,
          // The rest is for pages and segments that are only partly live.
          .live_bytes = limit / 100 * 95 - 32 * kMebibyte,
          .drops_queues = true,
          .seed = options.seed};
}

bool empties(const Pool& pool) {
  return eventually([&] {
    pool.trim();
    return pool.stats().reserved_bytes == 0;
  });
}

bool soak(const Options& options) {
  const Device device(options.backend);
  const std::unique_ptr<Kernels> kernels = make_kernels(device);
  QueueAllocator allocator(Pool(device, "mapping=on"));
  const Pool& pool = allocator.pool();

  // The driver keeps what it takes for so many threads and streams, which is no leak of the pool's.
  Workload warm_up = workload_under(128 * kMebibyte, {.seconds = 0});
  warm_up.rounds = 1;
  const std::uint64_t checks_in_warm_up = churn(warm_up, allocator, *kernels).bytes_to_check;
  kernels->finish();
  const bool starts_empty = empties(pool);
  const DriverUsage usage(device);

  pool.set_limit(options.mebibytes != 0 ? options.mebibytes * kMebibyte : usual_limit(device));
  const Workload workload = workload_under(pool.limit(), options);
  fmt::print("{}: {} s under a limit of {} MiB, with seed {}\n", device.name(), options.seconds,
             pool.limit() / kMebibyte, options.seed);
  (void)std::fflush(stdout);
  const ChurnCounts counts = churn(workload, allocator, *kernels);
  const Tally tally = kernels->finish();
  const PoolStats stats = pool.stats();
  fmt::print(
      "{} blocks, {} reused across queues, {} refused; {} MiB checked, {} bytes wrong; {} waits, "
      "{} stitches; at most {} MiB live and {} MiB reserved\n",
      counts.allocations, counts.reuses_across_queues, counts.refusals,
      tally.checked_bytes / kMebibyte, tally.wrong_bytes, stats.waits, stats.stitches,
      counts.peak_live_bytes / kMebibyte, stats.peak_reserved_bytes / kMebibyte);

  bool has_passed = true;
  const auto verify = [&](std::string_view claim, bool holds) {
    fmt::print("{} {}\n", holds ? "ok    " : "FAILED", claim);
    has_passed &= holds;
  };
  verify("every check ran", tally.checked_bytes == checks_in_warm_up + counts.bytes_to_check);
  verify("no byte was wrong", tally.wrong_bytes == 0);
  verify("every block was aligned", counts.misaligned == 0);
  verify("the pool was nearly full", counts.peak_live_bytes >= workload.live_bytes / 10 * 9);
  verify("the pool kept to its limit", stats.peak_reserved_bytes <= pool.limit());
  verify("memory passed between queues", counts.reuses_across_queues > counts.allocations / 100);
  verify("under 1% of requests were refused", counts.refusals < counts.allocations / 100);
  verify("no block is left", stats.allocated_bytes == 0);
  verify("the pool gave everything back", starts_empty && empties(pool));
  const testing::AssertionResult is_back = usage.is_about(0);
  verify(fmt::format("the driver has its memory again {}", is_back.message()),
         static_cast<bool>(is_back));
  return has_passed;
}

}  // namespace
}  // namespace streampool::test

int main(int count, char** words) try {
  // By default streams share 8 hardware queues, and one that is delayed holds up others.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", /*replace=*/0);
  const auto options = streampool::test::parse({words + 1, words + count});
  if (options) return streampool::test::soak(*options) ? 0 : 1;
  fmt::print(stderr, "{}", streampool::test::kUsage);
  return 2;
} catch (const std::exception& failure) {
  (void)std::fprintf(stderr, "soak: %s\n", failure.what());
  return 1;
}
