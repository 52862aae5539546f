// How the benchmarks call the CUDA driver themselves.
#pragma once

#include <cuda.h>

#include <string>

#include "backends/cuda/driver.hpp"
#include "streampool/error.hpp"

#define DRIVER_FUNCTION(name, version) STREAMPOOL_CUDA_FUNCTION(cuda::Driver::get(), name, version)

namespace streampool::bench {

[[noreturn, gnu::cold]] inline void throw_driver_error(CUresult result, const char* call) {
  const std::string message = cuda::Driver::get().describe(result, call);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) throw OutOfMemory(message);
  throw Error(ErrorCode::driver, message);
}

inline void check(CUresult result, const char* call) {
  if (result != CUDA_SUCCESS) [[unlikely]] {
    throw_driver_error(result, call);
  }
}

}  // namespace streampool::bench
