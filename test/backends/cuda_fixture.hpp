#pragma once

#include <gtest/gtest.h>

#include <bit>
#include <memory>

#include "backends/cuda/cuda_backend.hpp"
#include "backends/cuda/driver.hpp"

namespace streampool::test {

inline engine::QueueHandle to_queue(CUstream stream) {
  return std::bit_cast<engine::QueueHandle>(stream);
}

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

  /// Takes and returns every sort of memory, and records, awaits and queries events on `queue`.
  static void use_everything(engine::Backend& device, engine::QueueHandle queue);

  std::unique_ptr<engine::Backend> backend;
};

}  // namespace streampool::test
