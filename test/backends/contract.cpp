#include "test/backends/contract.hpp"

#include "backends/cuda/context.hpp"
#include "backends/cuda/cuda_backend.hpp"
#include "backends/host/host_backend.hpp"
#include "backends/sim/sim_backend.hpp"

namespace streampool::test {
namespace {

using engine::Address;
using engine::Backend;

void store_on_host(Backend& /*backend*/, Address address, std::uint64_t value) {
  *reinterpret_cast<volatile std::uint64_t*>(address) = value;
}

std::uint64_t load_on_host(Backend& /*backend*/, Address address) {
  return *reinterpret_cast<volatile std::uint64_t*>(address);
}

void store_on_gpu(Backend& backend, Address address, std::uint64_t value) {
  const cuda::Driver& driver = cuda::Driver::get();
  const cuda::Context context(driver, static_cast<CUcontext>(backend.native_context()));
  const auto copy = STREAMPOOL_CUDA_FUNCTION(driver, cuMemcpyHtoD, 3020);
  driver.check(context.run([&] { return copy(address, &value, sizeof(value)); }), "cuMemcpyHtoD");
  // A copy from pageable memory may return before it lands.
  driver.check(context.run(driver.ctx_synchronize), "cuCtxSynchronize");
}

std::uint64_t load_on_gpu(Backend& backend, Address address) {
  const cuda::Driver& driver = cuda::Driver::get();
  const cuda::Context context(driver, static_cast<CUcontext>(backend.native_context()));
  const auto copy = STREAMPOOL_CUDA_FUNCTION(driver, cuMemcpyDtoH, 3020);
  std::uint64_t value = 0;
  driver.check(context.run([&] { return copy(&value, address, sizeof(value)); }), "cuMemcpyDtoH");
  return value;
}

}  // namespace

void Contract::SetUp() {
  if (const engine::Probe probe = GetParam().probe(); probe.device_count == 0) {
    GTEST_SKIP() << "no " << GetParam().name << " device: " << probe.detail;
  }
  backend_ = GetParam().open(0);
}

std::vector<BackendCase> all_backends() {
  return {
      {"cuda", cuda::probe, cuda::open, store_on_gpu, load_on_gpu},
      {"host", host::probe, host::open, store_on_host, load_on_host},
      {"sim", sim::probe, sim::open, nullptr, nullptr},
  };
}

}  // namespace streampool::test
