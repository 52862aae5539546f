// One workload on the simulated device, with a thousand live blocks for each queue. scale.sh runs
// it at two sizes, and counts the instructions.
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <ctime>
#include <exception>
#include <fstream>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "backends/sim/sim_backend.hpp"
#include "pool/pool.hpp"

#if __has_include(<valgrind/callgrind.h>)
#include <valgrind/callgrind.h>
#else
#define CALLGRIND_START_INSTRUMENTATION
#define CALLGRIND_STOP_INSTRUMENTATION
#endif

namespace streampool::engine {
namespace {

constexpr std::size_t kBlocksPerQueue = 1000;
/// A queue that lags is from one to two times so many of its own calls behind.
constexpr std::size_t kCallsPerBatch = 16;
/// Counting is slow, so it covers a tenth of each of so many parts of the run.
constexpr std::size_t kParts = 10;

using Random = std::mt19937_64;

std::size_t log_uniform(Random& random, std::size_t above, std::size_t most) {
  std::uniform_real_distribution exponent(std::log2(above + 1), std::log2(most));
  return static_cast<std::size_t>(std::exp2(exponent(random)));
}

std::size_t any_bucket_size(Random& random) { return log_uniform(random, 128, kMaxSmallSize); }
/// A million larger ones would not fit the device.
std::size_t large_size(Random& random) { return log_uniform(random, kMaxSmallSize, 128 * kKiB); }

/// The blocks that are live at the peaks of the traces in bench/traces, counted by doublings from
/// 256 B. Those over 512 KiB, 37% of all, are left out: with them a million would take 6 TiB.
std::size_t mixed_size(Random& random) {
  static std::discrete_distribution<std::size_t> doubling{733, 100, 199, 309, 336, 81,
                                                          108, 98,  57,  175, 104, 160};
  const std::size_t most = kMinAlignment << doubling(random);
  return log_uniform(random, most / 2, most);
}

std::size_t small_size(Random& random) {
  for (;;) {
    const std::size_t size = mixed_size(random);
    if (size <= kMaxSmallSize) return size;
  }
}

enum class Step : std::uint8_t {
  kPair,     ///< Allocates 256 B and frees them.
  kFill,     ///< Only allocates.
  kReplace,  ///< Frees a random block on its own queue, and allocates another.
  kHandOff,  ///< The same, but frees it on a random queue.
  kWait,     ///< The same, but frees it on the next queue, which first waits for the block's.
};

struct Workload {
  std::string_view name;
  Step step;
  std::size_t (*size)(Random&);
};

constexpr std::array<Workload, 8> kWorkloads{{{"pair", Step::kPair, mixed_size},
                                              {"fill", Step::kFill, mixed_size},
                                              {"small", Step::kReplace, small_size},
                                              {"buckets", Step::kReplace, any_bucket_size},
                                              {"mixed", Step::kReplace, mixed_size},
                                              {"large", Step::kReplace, large_size},
                                              {"handoff", Step::kHandOff, mixed_size},
                                              {"wait", Step::kWait, mixed_size}}};

// scale.sh counts what runs inside these three, by their names.
[[gnu::noinline]] Address counted_allocate(Pool& pool, std::size_t size, Timeline& queue) {
  return pool.allocate(size, kMinAlignment, queue);
}
[[gnu::noinline]] void counted_free(Pool& pool, Address block, Timeline& queue) {
  pool.deallocate(block, queue);
}
/// The engine's part in an Event and a Queue::wait.
[[gnu::noinline]] void counted_wait(Timeline& waiter, Timeline& awaited) {
  waiter.learn(awaited.history());
}

/// Both malloc's pages and the block map's.
std::size_t private_resident_bytes() {
  std::size_t total = 0;
  std::size_t resident = 0;
  std::size_t of_files = 0;
  if (!(std::ifstream("/proc/self/statm") >> total >> resident >> of_files)) {
    throw std::runtime_error("cannot read /proc/self/statm");
  }
  return (resident - of_files) * static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
}

class Run {
 public:
  Run(const Workload& workload, bool lags, std::size_t queue_count)
      : workload_(workload),
        lags_(lags),
        queues_(queue_count),
        live_(queue_count * kBlocksPerQueue) {
    for (Queue& queue : queues_) queue.handle = scheduler_.create_queue({});
    // What the simulated device takes from here on, for events and pages, counts against the pool.
    resident_before_ = private_resident_bytes();
    for (Queue& queue : queues_) queue.timeline = &device_.timelines().promise(queue.handle);
  }

  void measure() {
    // The measure starts with the first free, while the pool has yet to find its size.
    while (workload_.step != Step::kFill && filled_ < live_.size()) allocate(filled_++);
    calls_ = 0;
    std::size_t counted_calls = 0;
    const std::size_t steps = live_.size() / kParts;
    const std::clock_t start = std::clock();
    for (std::size_t part = 0; part < kParts; ++part) {
      take_steps(steps - (steps / 10));
      const std::size_t calls_before = calls_;
      CALLGRIND_START_INSTRUMENTATION;
      take_steps(steps / 10);
      CALLGRIND_STOP_INSTRUMENTATION;
      counted_calls += calls_ - calls_before;
    }
    const double nanoseconds = static_cast<double>(std::clock() - start) * 1e9 / CLOCKS_PER_SEC;

    const std::size_t bookkeeping = private_resident_bytes() - resident_before_;
    const Stats stats = pool_.stats();
    fmt::print("counted_calls {} ns_per_call {:.0f} bytes_per_block {:.0f} footprint {:.3f}\n",
               counted_calls, nanoseconds / static_cast<double>(calls_),
               ratio(bookkeeping, live_.size()),
               ratio(stats.peak_reserved_bytes, stats.allocated_bytes));
  }

 private:
  struct Queue {
    QueueHandle handle{};
    Timeline* timeline = nullptr;
    std::size_t calls = 0;
    EventHandle last_batch = EventHandle::kNone;
  };

  static double ratio(std::size_t part, std::size_t whole) {
    return static_cast<double>(part) / static_cast<double>(whole);
  }

  Queue& queue_of(std::size_t block) { return queues_[block % queues_.size()]; }

  // A simulated queue with no work has always finished, and one with work runs it only when told.
  Timeline& call_on(Queue& queue) {
    ++calls_;
    if (lags_ && queue.calls++ % kCallsPerBatch == 0) {
      if (queue.last_batch != EventHandle::kNone) scheduler_.await(queue.last_batch);
      scheduler_.submit({{}, queue.handle}, {});
      queue.last_batch = scheduler_.record({{}, queue.handle}, queue.last_batch);
      scheduler_.submit({{}, queue.handle}, {});
    }
    return *queue.timeline;
  }

  Address allocate(std::size_t size, Queue& queue) {
    const Address block = counted_allocate(pool_, size, call_on(queue));
    if (block == 0) throw std::runtime_error("out of memory");
    return block;
  }
  void allocate(std::size_t block) {
    live_[block] = allocate(workload_.size(random_), queue_of(block));
  }

  Queue& queue_to_free(std::size_t block) {
    if (workload_.step == Step::kReplace) return queue_of(block);
    if (workload_.step == Step::kHandOff) return queue_of(random_());
    Queue& waiter = queue_of(block + 1);
    counted_wait(*waiter.timeline, *queue_of(block).timeline);
    event_ = scheduler_.record({{}, queue_of(block).handle}, event_);
    scheduler_.wait({{}, waiter.handle}, event_);
    if (!lags_) scheduler_.synchronize({{}, waiter.handle});
    return waiter;
  }

  void take_steps(std::size_t count) {
    for (; count > 0; --count) {
      const std::size_t block = random_() % live_.size();
      if (workload_.step == Step::kFill) {
        allocate(filled_++);
      } else if (workload_.step == Step::kPair) {
        const Address address = allocate(kMinAlignment, queue_of(block));
        counted_free(pool_, address, call_on(queue_of(block)));
      } else {
        counted_free(pool_, live_[block], call_on(queue_to_free(block)));
        allocate(block);
      }
    }
  }

  const Workload& workload_;
  const bool lags_;
  Random random_{1};
  std::vector<Queue> queues_;
  std::vector<Address> live_;
  std::size_t filled_ = 0;
  std::size_t calls_ = 0;
  std::size_t resident_before_ = 0;
  EventHandle event_ = EventHandle::kNone;

  const std::shared_ptr<sim::Family> simulation_ = std::make_shared<sim::Family>();
  sim::Scheduler& scheduler_ = simulation_->scheduler();
  Family family_;
  Device device_{std::make_unique<sim::Device>(sim::Hardware{}, 0, simulation_), family_};
  Pool pool_{{.device = device_}, {}};
};

int run(const std::vector<std::string>& arguments) {
  const auto* const workload = std::ranges::find(
      kWorkloads, arguments.size() == 3 ? arguments[0] : std::string(), &Workload::name);
  if (workload == kWorkloads.end() || (arguments[1] != "keep-up" && arguments[1] != "lag") ||
      arguments[2].find_first_not_of("0123456789") != std::string::npos ||
      arguments[2].find_first_not_of('0') == std::string::npos) {
    (void)std::fputs(
        "usage: scale pair|fill|small|buckets|mixed|large|handoff|wait keep-up|lag QUEUES\n",
        stderr);
    return 2;
  }
  Run(*workload, arguments[1] == "lag", std::stoul(arguments[2])).measure();
  return 0;
}

}  // namespace
}  // namespace streampool::engine

int main(int argc, char** argv) {
  try {
    return streampool::engine::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    (void)std::fprintf(stderr, "scale: %s\n", error.what());
    return 1;
  }
}
