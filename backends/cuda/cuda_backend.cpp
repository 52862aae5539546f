#include "backends/cuda/cuda_backend.hpp"

#include <fmt/format.h>

#include <optional>
#include <string>

#include "backends/cuda/context.hpp"
#include "backends/cuda/driver.hpp"
#include "backends/cuda/memory.hpp"
#include "backends/cuda/pages.hpp"
#include "backends/cuda/streams.hpp"
#include "pool/failure.hpp"

namespace streampool::cuda {
namespace {

using engine::Failure;

class CudaBackend final : public engine::Backend {
 public:
  template <typename OrdinalOrContext>
  CudaBackend(const Driver& driver, OrdinalOrContext which)
      : context_(driver, which), memory_(context_), streams_(context_) {
    if (context_.supports(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)) {
      pages_.emplace(context_);
    }
  }

  std::string name() override { return context_.device_name(); }
  void* native_context() override { return context_.handle(); }
  int ordinal() override { return context_.ordinal(); }

  engine::MemoryProvider& memory() override { return memory_; }
  engine::PageProvider* pages() override { return pages_ ? &*pages_ : nullptr; }
  bool prefers_mapping() override { return pages_.has_value(); }
  engine::QueueProvider& queues() override { return streams_; }

 private:
  Context context_;
  Memory memory_;
  Streams streams_;
  std::optional<Pages> pages_;
};

}  // namespace

engine::Probe probe() {
  try {
    const Driver& driver = Driver::get();
    const int count = count_devices(driver);
    int version = 0;
    driver.check(driver.driver_get_version(&version), "cuDriverGetVersion");
    return {.device_count = count,
            .detail = fmt::format("driver for CUDA {}.{}{}", version / 1000, version % 1000 / 10,
                                  count == 0 ? ", which finds no device" : "")};
  } catch (const Failure& failure) {
    return {.device_count = 0, .detail = failure.what()};
  }
}

std::unique_ptr<engine::Backend> open(int ordinal) {
  return std::make_unique<CudaBackend>(Driver::get(), ordinal);
}

std::unique_ptr<engine::Backend> wrap(void* context) {
  if (context == nullptr) {
    throw Failure(Failure::Cause::kInvalidArgument, "the CUDA context is null");
  }
  return std::make_unique<CudaBackend>(Driver::get(), static_cast<CUcontext>(context));
}

}  // namespace streampool::cuda
