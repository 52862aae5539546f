// A device resource for RMM.
#pragma once

#include <rmm/error.hpp>

#include "streampool/cuda_resource.hpp"
#include "streampool/error.hpp"

namespace streampool {

namespace detail {

struct RmmFailures {
  template <typename Allocate>
  static void* translate(Allocate allocate) {
    try {
      return allocate();
    } catch (const OutOfMemory& failure) {
      throw rmm::out_of_memory(failure.what());
    } catch (const Error& error) {
      throw rmm::bad_alloc(error.what());
    }
  }
};

}  // namespace detail

/// CudaResource, but it throws as RMM's own resources do: rmm::out_of_memory, on which programs
/// spill and try again, or else rmm::bad_alloc.
using RmmResource = detail::Resource<detail::RmmFailures>;

}  // namespace streampool
