// streampool's SYCL calls beside SYCL's own: a warm pair, and a loop of kernels with temporaries.
#include <benchmark/benchmark.h>

#include <cstddef>
#include <cstdint>
#include <streampool/sycl.hpp>
#include <sycl/sycl.hpp>

namespace {

namespace syclex = streampool::sycl_ext;
constexpr sycl::usm::alloc kDevice = sycl::usm::alloc::device;

sycl::queue in_order_queue() { return sycl::queue(sycl::property::queue::in_order()); }

struct Stock {
  static constexpr bool kIsAsync = false;
  void* allocate(std::size_t size) const { return sycl::malloc_device(size, queue); }
  void free(void* block) const { sycl::free(block, queue); }
  sycl::queue queue = in_order_queue();
};

struct Pooled {
  static constexpr bool kIsAsync = false;
  void* allocate(std::size_t size) const { return syclex::malloc_device(size, queue); }
  void free(void* block) const { syclex::free(block, queue); }
  sycl::queue queue = in_order_queue();
};

struct Async {
  static constexpr bool kIsAsync = true;
  void* allocate(std::size_t size) const { return syclex::async_malloc(queue, kDevice, size); }
  void free(void* block) const { syclex::async_free(queue, block); }
  sycl::queue queue = in_order_queue();
};

struct AsyncFromPool {
  void* allocate(std::size_t size) const {
    return syclex::async_malloc_from_pool(queue, size, pool);
  }
  void free(void* block) const { syclex::async_free(queue, block); }
  sycl::queue queue = in_order_queue();
  syclex::memory_pool pool{queue, kDevice};
};

struct AsyncOutOfOrder : Async {
  AsyncOutOfOrder() : Async{sycl::queue()} {}
};

template <typename Allocator>
void pair(benchmark::State& state) {
  const Allocator allocator;
  const auto size = static_cast<std::size_t>(state.range(0));
  for ([[maybe_unused]] const auto step : state) {
    void* block = allocator.allocate(size);
    benchmark::DoNotOptimize(block);
    allocator.free(block);
  }
}

/// Adds 1 to each value, by way of two temporaries. Only an asynchronous free needs no wait.
template <typename Allocator>
void add_one(Allocator& allocator, std::uint32_t* values, std::size_t count) {
  const std::size_t size = count * sizeof(*values);
  auto* const doubled = static_cast<std::uint32_t*>(allocator.allocate(size));
  auto* const next = static_cast<std::uint32_t*>(allocator.allocate(size));
  sycl::queue& queue = allocator.queue;
  queue.parallel_for(count, [=](sycl::id<1> i) { doubled[i] = 2 * values[i]; });
  queue.parallel_for(count, [=](sycl::id<1> i) { next[i] = doubled[i] + 1; });
  queue.parallel_for(count, [=](sycl::id<1> i) { values[i] = next[i] - values[i]; });
  if constexpr (!Allocator::kIsAsync) queue.wait();
  allocator.free(doubled);
  allocator.free(next);
}

template <typename Allocator>
void kernel_loop(benchmark::State& state) {
  constexpr std::uint32_t kBatch = 20;
  Allocator allocator;
  const std::size_t count = static_cast<std::size_t>(state.range(0)) / sizeof(std::uint32_t);
  auto* const values = sycl::malloc_device<std::uint32_t>(count, allocator.queue);
  allocator.queue.fill(values, 0U, count);
  add_one(allocator, values, count);  // Compiles the kernels.
  allocator.queue.wait();
  std::uint32_t steps = 1;
  while (state.KeepRunningBatch(kBatch)) {
    for (std::uint32_t step = 0; step < kBatch; ++step) add_one(allocator, values, count);
    allocator.queue.wait();
    steps += kBatch;
  }
  std::uint32_t last = 0;
  allocator.queue.copy(values + count - 1, &last, 1).wait();
  if (last != steps) state.SkipWithError("the result is wrong");
  sycl::free(values, allocator.queue);
}

void pair_sizes(benchmark::internal::Benchmark* run) {
  run->Arg(256)->Arg(64 << 10)->Arg(1 << 20)->Arg(64 << 20)->UseRealTime();
}

void loop_sizes(benchmark::internal::Benchmark* run) {
  run->Arg(64 << 10)->Arg(1 << 20)->Arg(64 << 20)->UseRealTime()->Unit(benchmark::kMicrosecond);
}

BENCHMARK(pair<Stock>)->Apply(pair_sizes);
BENCHMARK(pair<Pooled>)->Apply(pair_sizes);
BENCHMARK(pair<Async>)->Apply(pair_sizes);
BENCHMARK(pair<AsyncFromPool>)->Apply(pair_sizes);
BENCHMARK(pair<AsyncOutOfOrder>)->Apply(pair_sizes);
BENCHMARK(kernel_loop<Stock>)->Apply(loop_sizes);
BENCHMARK(kernel_loop<Pooled>)->Apply(loop_sizes);
BENCHMARK(kernel_loop<Async>)->Apply(loop_sizes);

}  // namespace

BENCHMARK_MAIN();
