// Times pauses and resumes on a CUDA device, beside cuMemHostAlloc and plain copies. Between them
// another pool overwrites the whole card, and afterwards an old graph's result is checked.
//
// Usage: pause [GIB [BLOCK_MIB]]
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "backends/cuda/driver.hpp"
#include "streampool/streampool.hpp"

// Not through STREAMPOOL_CUDA_FUNCTION, before which cuda.h would rename some.
#define DRIVER_CALL(name, version, ...) \
  cuda::Driver::get().check(            \
      cuda::Driver::get().require<PFN_##name##_v##version>(#name, version)(__VA_ARGS__), #name)

namespace streampool {
namespace {

constexpr std::size_t kMiB = std::size_t{1} << 20;
constexpr int kRounds = 5;

double milliseconds_of(const std::function<void()>& call) {
  const auto start = std::chrono::steady_clock::now();
  call();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

double median(std::vector<double> times) {
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void overwrite_card(const Queue& queue) {
  const Pool other(queue.device());
  const std::size_t size = queue.device().memory_info().free_bytes - (512 * kMiB);
  Buffer junk(other, size, queue);
  queue.fill(junk.data<std::uint32_t>(), 0xBADBAD, size / sizeof(std::uint32_t));
  junk.reset();
  queue.synchronize();
  other.trim();
}

struct Plain {
  double pinning = 0;
  double down = 0;
  double up = 0;
  /// With a new allocation.
  double after_overwrite = 0;
};

Plain time_plain_copies(const Queue& queue, std::size_t size) {
  auto* const stream = static_cast<CUstream>(queue.native());
  CUdeviceptr memory = 0;
  void* pinned = nullptr;
  DRIVER_CALL(cuMemAlloc, 3020, &memory, size);
  const double pinning =
      milliseconds_of([&] { DRIVER_CALL(cuMemHostAlloc, 2020, &pinned, size, 0); });
  std::vector<double> down;
  std::vector<double> up;
  for (int round = 0; round < kRounds; ++round) {
    down.push_back(milliseconds_of([&] {
      DRIVER_CALL(cuMemcpyDtoHAsync, 3020, pinned, memory, size, stream);
      queue.synchronize();
    }));
    up.push_back(milliseconds_of([&] {
      DRIVER_CALL(cuMemcpyHtoDAsync, 3020, memory, pinned, size, stream);
      queue.synchronize();
    }));
  }
  DRIVER_CALL(cuMemFree, 3020, memory);
  overwrite_card(queue);
  const double after_overwrite = milliseconds_of([&] {
    DRIVER_CALL(cuMemAlloc, 3020, &memory, size);
    DRIVER_CALL(cuMemcpyHtoDAsync, 3020, memory, pinned, size, stream);
    queue.synchronize();
  });
  DRIVER_CALL(cuMemFreeHost, 2000, pinned);
  DRIVER_CALL(cuMemFree, 3020, memory);
  return {pinning, median(down), median(up), after_overwrite};
}

/// Blocks whose words count up, and a graph that copies the first of them.
class Model {
 public:
  Model(const Pool& pool, const Queue& queue, std::size_t size, std::size_t block_size)
      : queue_(queue),
        block_size_(block_size),
        staging_(
            Buffer::for_host(queue.device().default_pool(MemoryKind::host), block_size, queue)) {
    for (std::size_t index = 0; index + 1 < size / block_size; ++index) {
      const Buffer& block = blocks_.emplace_back(pool, block_size, queue);
      std::iota(words().begin(), words().end(), first_word_of(index));
      queue.copy(block.data(), staging_.data(), block_size);
      queue.synchronize();
    }
    const Capture announcement(queue.device());
    CUgraph graph = nullptr;
    DRIVER_CALL(cuStreamBeginCapture, 10010, stream(), CU_STREAM_CAPTURE_MODE_GLOBAL);
    output_ = Buffer(pool, block_size, queue);
    queue.copy(output_.data(), blocks_.at(0).data(), block_size);
    DRIVER_CALL(cuStreamEndCapture, 10000, stream(), &graph);
    DRIVER_CALL(cuGraphInstantiateWithFlags, 11040, &executable_, graph, 0);
    DRIVER_CALL(cuGraphDestroy, 10000, graph);
  }

  void check() const {
    DRIVER_CALL(cuGraphLaunch, 10000, executable_, stream());
    if (!holds(output_, 0)) throw std::runtime_error("the graph's result is wrong");
    for (std::size_t index = 0; index < blocks_.size(); ++index) {
      if (!holds(blocks_[index], index)) throw std::runtime_error("a block is damaged");
    }
  }

 private:
  [[nodiscard]] CUstream stream() const { return static_cast<CUstream>(queue_.native()); }
  [[nodiscard]] std::span<std::uint64_t> words() const {
    return {staging_.data<std::uint64_t>(), block_size_ / sizeof(std::uint64_t)};
  }
  [[nodiscard]] std::uint64_t first_word_of(std::size_t index) const {
    return (index * words().size()) + 1;
  }
  [[nodiscard]] bool holds(const Buffer& block, std::size_t index) const {
    queue_.copy(staging_.data(), block.data(), block_size_);
    queue_.synchronize();
    std::uint64_t next = first_word_of(index);
    return std::ranges::all_of(words(), [&](std::uint64_t word) { return word == next++; });
  }

  const Queue queue_;
  const std::size_t block_size_;
  const Buffer staging_;
  std::vector<Buffer> blocks_;
  Buffer output_;
  CUgraphExec executable_ = nullptr;
};

void run(std::size_t size, std::size_t block_size) {
  const Device device(Backend::cuda);
  const Queue queue(device);
  DRIVER_CALL(cuCtxSetCurrent, 4000, static_cast<CUcontext>(device.native()));
  const Plain plain = time_plain_copies(queue, size);

  const std::size_t free_at_start = device.memory_info().free_bytes;
  const Pool pool(device);
  const Model model(pool, queue, size, block_size);
  const std::size_t free_in_use = device.memory_info().free_bytes;
  const double first_pause = milliseconds_of([&] { pool.pause(); });
  const std::size_t returned = device.memory_info().free_bytes - free_in_use;
  std::vector<double> pauses;
  std::vector<double> resumes;
  for (int round = 0; round < kRounds; ++round) {
    resumes.push_back(milliseconds_of([&] { pool.resume(); }));
    pauses.push_back(milliseconds_of([&] { pool.pause(); }));
  }
  overwrite_card(queue);
  const double after_overwrite = milliseconds_of([&] { pool.resume(); });
  model.check();
  const double dropping = milliseconds_of([&] { pool.pause(PauseMode::drop); });
  const double zeroing = milliseconds_of([&] { pool.resume(); });

  fmt::print("{}: {} MiB in blocks of {} MiB\n\n", device.name(), size / kMiB, block_size / kMiB);
  fmt::print("| | streampool, ms | Plain, ms | Plain / streampool |\n|-|-|-|-|\n");
  const auto row = [](const char* what, double ours, double theirs) {
    fmt::print("| {} | {:.0f} | {:.0f} | {:.2f} |\n", what, ours, theirs, theirs / ours);
  };
  row("First pause", first_pause, plain.pinning + plain.down);
  row("Later pause", median(pauses), plain.down);
  row("Resume", median(resumes), plain.up);
  row("Resume after the card was overwritten", after_overwrite, plain.after_overwrite);
  fmt::print("\nDropping the contents takes {:.0f} ms to pause and {:.0f} to resume.\n", dropping,
             zeroing);
  fmt::print(
      "{:.2f}% of the memory went back. Every byte was intact, and the graph was right.\n",
      100 * static_cast<double>(returned) / static_cast<double>(free_at_start - free_in_use));
}

}  // namespace
}  // namespace streampool

int main(int count, char** arguments) try {
  const std::size_t gib = count > 1 ? std::stoul(arguments[1]) : 8;
  const std::size_t block_mib = count > 2 ? std::stoul(arguments[2]) : 32;
  if (block_mib == 0) throw std::invalid_argument("a block has at least 1 MiB");
  streampool::run(gib << 30, block_mib << 20);
} catch (const std::exception& failure) {
  fmt::print(stderr, "pause: {}\n", failure.what());
  return 1;
}
