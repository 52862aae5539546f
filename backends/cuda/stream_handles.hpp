// What a CUstream stands for.
#pragma once

#include <bit>

#include "backends/cuda/driver.hpp"
#include "backends/cuda/types.hpp"

namespace streampool::cuda {

/// The default stream of the green context that is current. It comes after CU_STREAM_LEGACY and
/// CU_STREAM_PER_THREAD, which to a backend are those of its own context, whichever is current.
inline constexpr QueueHandle kGreenDefaultQueue{3};

inline bool is_legacy(CUstream stream) { return stream == nullptr || stream == CU_STREAM_LEGACY; }
inline bool is_default(CUstream stream) {
  return is_legacy(stream) || stream == CU_STREAM_PER_THREAD;
}

inline CUstream to_stream(QueueHandle queue) {
  return queue == kGreenDefaultQueue ? CU_STREAM_LEGACY : std::bit_cast<CUstream>(queue);
}

struct StreamOwner {
  /// For a green context's stream, the primary context. Before CUDA 12.5 no stream counts as that.
  CUcontext context = nullptr;
  bool is_green = false;
};

/// For a default stream it goes by the current context.
CUresult find_owner(const Driver& driver, CUstream stream, StreamOwner& owner) noexcept;

/// Whether the current context is a green one of `primary`.
bool is_in_green_context_of(CUcontext primary);

}  // namespace streampool::cuda
