#pragma once

#include "backends/cuda/driver.hpp"

namespace streampool::test {

/// Makes a CUDA context current for a scope.
class CurrentContext {
 public:
  explicit CurrentContext(void* context) {
    driver_.check(driver_.ctx_push_current(static_cast<CUcontext>(context)), "cuCtxPushCurrent");
  }
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;
  ~CurrentContext() {
    CUcontext popped = nullptr;
    driver_.ctx_pop_current(&popped);
  }

 private:
  const cuda::Driver& driver_ = cuda::Driver::get();
};

}  // namespace streampool::test
