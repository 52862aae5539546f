#pragma once

#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cstddef>
#include <memory>
#include <ostream>

#include "backends/cuda/cuda_backend.hpp"
#include "backends/cuda/driver.hpp"
#include "test/cuda_stand_in/driver/control.hpp"

namespace streampool::stand_in {

void PrintTo(const Objects& objects, std::ostream* stream);

}  // namespace streampool::stand_in

namespace streampool::test {

inline engine::QueueHandle to_queue(CUstream stream) {
  return std::bit_cast<engine::QueueHandle>(stream);
}

inline engine::Address address_of(const void* memory) {
  return std::bit_cast<engine::Address>(memory);
}

inline constexpr std::array kCudaKinds{
    engine::MemoryKind::kDevice, engine::MemoryKind::kHost, engine::MemoryKind::kWriteCombined,
    engine::MemoryKind::kShared, engine::MemoryKind::kReadOnlyShared};

/// Holds 2 MiB of a kind that the device has.
class CudaSegment {
 public:
  static constexpr std::size_t kSize = 2 * engine::kMiB;

  CudaSegment(engine::Backend& device, engine::MemoryKind kind)
      : memory_(*device.memory_of(kind)), address_(memory_.allocate(kSize).value()) {}
  CudaSegment(const CudaSegment&) = delete;
  CudaSegment& operator=(const CudaSegment&) = delete;
  ~CudaSegment() { memory_.deallocate(extent()); }

  [[nodiscard]] engine::Address address() const { return address_; }
  [[nodiscard]] engine::Extent extent() const { return {address_, kSize}; }
  [[nodiscard]] unsigned char* bytes() const { return std::bit_cast<unsigned char*>(address_); }

 private:
  engine::MemoryProvider& memory_;
  engine::Address address_;
};

/// Opens device 0 with no context current, or skips the test where there is no GPU.
class CudaTest : public testing::Test {
 protected:
  void SetUp() override {
    if (const engine::Probe probe = cuda::probe(); probe.device_count == 0) {
      GTEST_SKIP() << "no cuda device: " << probe.detail;
    }
    backend = cuda::open(0);
  }

  static const cuda::Driver& driver() { return cuda::Driver::get(); }
  static void check(CUresult result) { driver().check(result, "the test's own call"); }

  engine::QueueProvider& queues() { return backend->queues(); }
  CUcontext primary_context() { return static_cast<CUcontext>(backend->native_context()); }

  using OwnedContext = std::unique_ptr<CUctx_st, CUresult (*)(CUcontext)>;

  /// A second context on device 0, current nowhere.
  static OwnedContext create_context() {
    CUdevice device = 0;
    check(driver().device_get(&device, 0));
    CUcontext context = nullptr;
    check(STREAMPOOL_CUDA_FUNCTION(driver(), cuCtxCreate, 3020)(&context, 0, device));
    check(driver().ctx_pop_current(&context));
    return {context, STREAMPOOL_CUDA_FUNCTION(driver(), cuCtxDestroy, 4000)};
  }

  static CUcontext current_context() {
    CUcontext context = nullptr;
    check(driver().ctx_get_current(&context));
    return context;
  }

  static bool has_primary_context(int ordinal) {
    CUdevice device = 0;
    check(driver().device_get(&device, ordinal));
    unsigned flags = 0;
    int active = 0;
    check(driver().device_primary_ctx_get_state(device, &flags, &active));
    return active != 0;
  }

  /// The system's driver, but for one attribute of every device.
  template <CUdevice_attribute Which, int Value>
  static cuda::Driver driver_with() {
    cuda::Driver changed = driver();
    changed.device_get_attribute = [](int* value, CUdevice_attribute which, CUdevice device) {
      *value = Value;
      return which == Which ? CUDA_SUCCESS : driver().device_get_attribute(value, which, device);
    };
    return changed;
  }

  /// Makes a context current for a scope.
  class Current {
   public:
    explicit Current(CUcontext context) { check(driver().ctx_push_current(context)); }
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current() {
      CUcontext popped = nullptr;
      driver().ctx_pop_current(&popped);
    }
  };

  /// Takes and returns every sort of memory, imports some, and runs commands and events on `queue`.
  static void use_everything(engine::Backend& device, engine::QueueHandle queue);

  std::unique_ptr<engine::Backend> backend;
};

/// Also skips the test on a device that lacks a kind, imports, or prefetching.
class CudaKindsTest : public CudaTest {
 protected:
  void SetUp() override;

  static constexpr engine::QueueHandle kQueue{};

  engine::CommandProvider& commands() { return *backend->commands(); }
};

/// The stand-in's own functions, which are null on a real driver.
struct StandIn {
  template <typename Function>
  static Function find(const char* name) {
    return cuda::Driver::get().find<Function>(name, stand_in::kControlVersion);
  }

  [[nodiscard]] stand_in::Objects objects() const;

  stand_in::Intercept intercept = find<stand_in::Intercept>(stand_in::kIntercept);
  stand_in::LoseContext lose_context = find<stand_in::LoseContext>(stand_in::kLoseContext);
  stand_in::CountObjects count_objects = find<stand_in::CountObjects>(stand_in::kCountObjects);
};

/// Also skips the test on a real driver.
class CudaStandInTest : public CudaTest {
 protected:
  void SetUp() override;
};

}  // namespace streampool::test
