// A SYCL loop whose temporaries come from a pool, with no wait between its steps.
#include <cstddef>
#include <cstdio>
// [quote]
#include <streampool/sycl.hpp>

namespace syclex = streampool::sycl_ext;  // Was sycl::ext::oneapi::experimental.

void smooth(sycl::queue& queue, float* values, std::size_t count, int steps) {
  const syclex::memory_pool pool(queue, sycl::usm::alloc::device,
                                 syclex::properties{syclex::maximum_size{64 << 20}});
  for (int step = 0; step < steps; ++step) {
    auto* const means =
        static_cast<float*>(syclex::async_malloc_from_pool(queue, count * sizeof(float), pool));
    syclex::parallel_for(queue, sycl::range(count), [=](sycl::id<1> i) {
      means[i] = (values[i] + values[(i + 1) % count]) / 2;
    });
    queue.copy(means, values, count);
    syclex::async_free(queue, means);  // At once: the copy may not even have begun.
  }
}
// [end quote]

int main() {
  constexpr std::size_t kCount = 1 << 16;
  sycl::queue queue(sycl::property::queue::in_order{});
  auto* const values = syclex::malloc_shared<float>(kCount, queue);
  for (std::size_t i = 0; i < kCount; ++i) values[i] = static_cast<float>(i);

  smooth(queue, values, kCount, 100);
  queue.wait();

  // Each step moves a ramp by half a place.
  const float first = values[0];
  std::printf("the first value is %g, on %s\n", first,
              queue.get_device().get_info<sycl::info::device::name>().c_str());
  syclex::free(values, queue);
  return first == 50 ? 0 : 1;
}
