// The CUDA driver and its stream handles, as a process that may be a forked child sees them.
#pragma once

#include <bit>

#include "backends/cuda/driver.hpp"
#include "backends/cuda/stream_handles.hpp"
#include "src/backend/traits.hpp"

namespace streampool::c_api {

inline engine::QueueHandle to_handle(CUstream stream) {
  return std::bit_cast<engine::QueueHandle>(stream);
}

/// Whether this is a forked child of a process that had started CUDA.
inline bool is_cuda_inherited() { return detail::Drivers::is_inherited(Backend::cuda); }

/// Throws in such a child.
inline const cuda::Driver& own_driver() {
  detail::Drivers::claim(Backend::cuda);
  return cuda::Driver::get();
}

/// What a program on `context` means by `stream`. While one of that context's green contexts is
/// current, null is not the legacy stream but one of their own.
inline CUstream effective_stream(CUstream stream, CUcontext context) {
  return cuda::is_legacy(stream) && !is_cuda_inherited() && cuda::is_in_green_context_of(context)
             ? std::bit_cast<CUstream>(cuda::kGreenDefaultQueue)
             : stream;
}

}  // namespace streampool::c_api
