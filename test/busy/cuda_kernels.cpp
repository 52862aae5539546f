#include <algorithm>
#include <array>
#include <bit>
#include <string>

#include "backends/cuda/driver.hpp"
#include "test/busy/kernels.hpp"
#include "test/busy/kernels_ptx.hpp"
#include "test/support/current_context.hpp"

namespace streampool::test {
namespace {

using cuda::Driver;

enum class Launch { kPlain, kDependent };

/// Its context is current only for the length of a call, so that the library is tested with none.
class CudaKernels final : public Kernels {
 public:
  CudaKernels(const Device& device, Launch visits)
      : visits_(visits), context_(static_cast<CUcontext>(device.native())) {
    const CurrentContext current(context_);
    const std::string ptx =
        std::string(visits == Launch::kDependent ? kDependentHeadPtx : kPlainHeadPtx) + kKernelsPtx;
    driver_.check(load_module_(&module_, ptx.c_str()), "cuModuleLoadData");
    driver_.check(get_function_(&visit_, module_, "visit"), "cuModuleGetFunction");
    driver_.check(get_function_(&delay_, module_, "delay"), "cuModuleGetFunction");
    driver_.check(driver_.mem_alloc(&tally_, sizeof(Tally)), "cuMemAlloc");
    driver_.check(set_bytes_(tally_, 0, sizeof(Tally)), "cuMemsetD8");
    // A kernel's first launch loads it, which may wait for a stream that a test has stalled.
    check(nullptr, {});
    delay(nullptr, {});
    finish();
  }

  ~CudaKernels() override {
    // Unchecked: after a kernel's fault, which `finish` reports, every call fails.
    if (driver_.ctx_push_current(context_) != CUDA_SUCCESS) return;
    driver_.ctx_synchronize();
    driver_.mem_free(tally_);
    unload_module_(module_);
    driver_.ctx_pop_current(&context_);
  }

  void fill(void* queue, const Contents& contents) override { visit(queue, contents, 0); }
  void check(void* queue, const Contents& contents) override { visit(queue, contents, tally_); }

  void delay(void* queue, std::chrono::nanoseconds duration) override {
    launch(delay_, Launch::kPlain, 1, 1, queue, static_cast<std::uint64_t>(duration.count()));
  }

  Tally finish() override {
    const CurrentContext current(context_);
    driver_.check(driver_.ctx_synchronize(), "cuCtxSynchronize");
    Tally tally;
    driver_.check(copy_to_host_(&tally, tally_, sizeof(tally)), "cuMemcpyDtoH");
    return tally;
  }

 private:
  void visit(void* queue, const Contents& contents, CUdeviceptr tally) {
    constexpr unsigned kThreads = 256;
    constexpr std::size_t kBytesPerGroup = 16 * kThreads;
    // Far from a whole GPU, so that the kernels of several streams run at once.
    constexpr std::size_t kMaxGroups = 256;
    const auto groups = std::min(contents.size / kBytesPerGroup + 1, kMaxGroups);
    launch(visit_, visits_, static_cast<unsigned>(groups), kThreads, queue,
           std::bit_cast<std::uint64_t>(contents.data), std::uint64_t{contents.size},
           std::uint64_t{contents.pattern}, tally);
  }

  template <typename... Arguments>
  void launch(CUfunction kernel, Launch how, unsigned groups, unsigned threads, void* queue,
              Arguments... arguments) {
    std::array<void*, sizeof...(arguments)> places{&arguments...};
    const CurrentContext current(context_);
    CUlaunchAttribute overlap{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
    overlap.value.programmaticStreamSerializationAllowed = 1;
    const CUlaunchConfig config{.gridDimX = groups,
                                .gridDimY = 1,
                                .gridDimZ = 1,
                                .blockDimX = threads,
                                .blockDimY = 1,
                                .blockDimZ = 1,
                                .hStream = static_cast<CUstream>(queue),
                                .attrs = &overlap,
                                .numAttrs = how == Launch::kDependent ? 1U : 0U};
    driver_.check(launch_kernel_(&config, kernel, places.data(), nullptr), "cuLaunchKernelEx");
  }

  const Driver& driver_ = Driver::get();
  PFN_cuModuleLoadData_v2000 load_module_ =
      STREAMPOOL_CUDA_FUNCTION(driver_, cuModuleLoadData, 2000);
  PFN_cuModuleUnload_v2000 unload_module_ = STREAMPOOL_CUDA_FUNCTION(driver_, cuModuleUnload, 2000);
  PFN_cuModuleGetFunction_v2000 get_function_ =
      STREAMPOOL_CUDA_FUNCTION(driver_, cuModuleGetFunction, 2000);
  PFN_cuLaunchKernelEx_v11060 launch_kernel_ =
      STREAMPOOL_CUDA_FUNCTION(driver_, cuLaunchKernelEx, 11060);
  PFN_cuMemsetD8_v3020 set_bytes_ = STREAMPOOL_CUDA_FUNCTION(driver_, cuMemsetD8, 3020);
  PFN_cuMemcpyDtoH_v3020 copy_to_host_ = STREAMPOOL_CUDA_FUNCTION(driver_, cuMemcpyDtoH, 3020);

  const Launch visits_;
  CUcontext context_;
  CUmodule module_ = nullptr;
  CUfunction visit_ = nullptr;
  CUfunction delay_ = nullptr;
  CUdeviceptr tally_ = 0;
};

}  // namespace

std::unique_ptr<Kernels> make_cuda_kernels(const Device& device) {
  return std::make_unique<CudaKernels>(device, Launch::kPlain);
}

std::unique_ptr<Kernels> make_dependent_cuda_kernels(const Device& device) {
  const Driver& driver = Driver::get();
  CUdevice handle = 0;
  driver.check(driver.device_get(&handle, device.ordinal()), "cuDeviceGet");
  int major = 0;
  driver.check(
      driver.device_get_attribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, handle),
      "cuDeviceGetAttribute");
  return major >= 9 ? std::make_unique<CudaKernels>(device, Launch::kDependent) : nullptr;
}

}  // namespace streampool::test
