#include "backends/cuda/imports.hpp"

#include <fmt/format.h>

#include <bit>

#include "backends/cuda/pointers.hpp"

namespace streampool::cuda {
namespace {

/// Whether the driver could not lock the pages: they are unmapped, or do not allow the access.
bool is_refusal(CUresult result) {
  return result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_OPERATING_SYSTEM ||
         result == CUDA_ERROR_NOT_PERMITTED;
}

}  // namespace

bool Imports::import_range(Extent range) {
  const auto register_with = [&](unsigned flags) {
    return context_.invoke(driver_.mem_host_register, std::bit_cast<void*>(range.address),
                           range.size, flags);
  };
  const auto is_known = [&](Address address) {
    return look_up(context_, address).type != PointerType::kOrdinary;
  };
  CUresult result = register_with(CU_MEMHOSTREGISTER_PORTABLE);
  // The driver refuses its own allocations as it does any bad address.
  if (is_refusal(result) && (is_known(range.address) || is_known(range.end() - 1))) {
    return false;
  }
  if (is_refusal(result) && takes_read_only_) {
    result = register_with(CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_READ_ONLY);
  }
  if (result == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED) {
    return false;
  }
  if (is_refusal(result) || result == CUDA_ERROR_NOT_SUPPORTED) {
    throw Failure(
        is_refusal(result) ? Failure::Cause::kInvalidArgument : Failure::Cause::kUnsupported,
        fmt::format("{} bytes at {:#x} cannot be imported: {}", range.size, range.address,
                    driver_.describe(result, "cuMemHostRegister")));
  }
  driver_.check(result, "cuMemHostRegister");
  return true;
}

void Imports::release_range(Extent range) {
  const CUresult result =
      context_.invoke(driver_.mem_host_unregister, std::bit_cast<void*>(range.address));
  // The program may have unregistered the range itself, which leaves nothing to do.
  if (result != CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED) {
    driver_.check_unless_shut_down(result, "cuMemHostUnregister");
  }
}

}  // namespace streampool::cuda
