#include "backends/cuda/driver.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <utility>

namespace streampool::cuda {

namespace {

thread_local CUresult last_failure = CUDA_SUCCESS;

}  // namespace

Library::Library(const char* file) {
  void* handle = dlopen(file, RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    throw_unavailable("no CUDA driver: {}", dlerror());
  }
  get_proc_address_ =
      reinterpret_cast<PFN_cuGetProcAddress_v12000>(dlsym(handle, "cuGetProcAddress_v2"));
  if (get_proc_address_ == nullptr) {
    throw_unavailable("{} is older than CUDA 12.0: it lacks cuGetProcAddress_v2", file);
  }
  if (const CUresult result = STREAMPOOL_CUDA_FUNCTION(*this, cuDriverGetVersion, 2020)(&version_);
      result != CUDA_SUCCESS) {
    throw_unavailable("cuDriverGetVersion failed: CUDA error {}", static_cast<int>(result));
  }
}

void* Library::find_address(const char* name, int version) const noexcept {
  // An older driver may answer with its own form of the function, which has other parameters.
  if (version > version_) {
    return nullptr;
  }
  // An unknown name is a success and null.
  void* address = nullptr;
  CUdriverProcAddressQueryResult status{};
  const CUresult result =
      get_proc_address_(name, &address, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, &status);
  return result == CUDA_SUCCESS ? address : nullptr;
}

void* Library::require_address(const char* name, int version) const {
  void* address = find_address(name, version);
  if (address == nullptr) {
    throw_unavailable("the CUDA driver lacks {} (version {})", name, version);
  }
  return address;
}

const Driver& Driver::get() {
  // Trivially destructible, so static destructors may still use it.
  static const Driver driver = [] {
    const Driver opened("libcuda.so.1");
    if (const CUresult result = opened.init(0); result != CUDA_SUCCESS) {
      throw_unavailable("{}", opened.describe(result, "cuInit"));
    }
    return opened;
  }();
  return driver;
}

std::string Driver::describe(CUresult result, const char* call) const {
  last_failure = result;
  const char* name = nullptr;
  const char* text = nullptr;
  if (get_error_name(result, &name) != CUDA_SUCCESS ||
      get_error_string(result, &text) != CUDA_SUCCESS) {
    return fmt::format("{} failed: CUDA error {}", call, static_cast<int>(result));
  }
  return fmt::format("{} failed: {} ({})", call, name, text);
}

CUresult Driver::take_last_failure() noexcept { return std::exchange(last_failure, CUDA_SUCCESS); }

void Driver::check_range(CUresult result, const char* call, Extent memory) const {
  if (result == CUDA_ERROR_INVALID_VALUE) {
    throw_invalid("{} for {} bytes at {:#x}", describe(result, call), memory.size, memory.address);
  }
  check(result, call);
}

void Driver::fail(CUresult result, const char* call) const {
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    throw Failure(Failure::Cause::kOutOfMemory, describe(result, call));
  }
  const bool is_lacking = result == CUDA_ERROR_NOT_SUPPORTED ||
                          result == CUDA_ERROR_PEER_ACCESS_UNSUPPORTED ||
                          result == CUDA_ERROR_TOO_MANY_PEERS;
  throw Failure(is_lacking ? Failure::Cause::kUnsupported : Failure::Cause::kDriver,
                describe(result, call));
}

}  // namespace streampool::cuda
