#include "backends/cuda/context.hpp"

#include <array>

namespace streampool::cuda {
namespace {

int ordinal_of(const Driver& driver, CUdevice device) {
  const int count = count_devices(driver);
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    if (device_at(driver, ordinal) == device) {
      return ordinal;
    }
  }
  throw_invalid("the CUDA context is not of a visible device");
}

}  // namespace

CUdevice device_at(const Driver& driver, int ordinal) {
  CUdevice device = 0;
  driver.check(driver.device_get(&device, ordinal), "cuDeviceGet");
  return device;
}

int count_devices(const Driver& driver) {
  int count = 0;
  driver.check(driver.device_get_count(&count), "cuDeviceGetCount");
  return count;
}

void restart_primary_context(const Driver& driver, CUdevice device) noexcept {
  unsigned flags = 0;
  int active = 0;
  if (driver.device_primary_ctx_get_state(device, &flags, &active) == CUDA_SUCCESS && active == 0) {
    // It comes back under the same handle. A release might end it again, so there is none.
    CUcontext handle = nullptr;
    driver.device_primary_ctx_retain(&handle, device);
  }
}

Context::Context(const Driver& driver, int ordinal)
    : driver_(driver), ordinal_(ordinal), retained_(true) {
  const int count = count_devices(driver);
  if (count == 0) {
    throw_unavailable("the CUDA driver finds no device");
  }
  if (ordinal < 0 || ordinal >= count) {
    throw_invalid("no CUDA device {}: the ordinals are 0 to {}", ordinal, count - 1);
  }
  device_ = device_at(driver, ordinal);
  if (const CUresult result = driver.device_primary_ctx_retain(&handle_, device_);
      result != CUDA_SUCCESS) {
    throw_unavailable("{}", driver.describe(result, "cuDevicePrimaryCtxRetain"));
  }
}

Context::Context(const Driver& driver, CUcontext borrowed) : driver_(driver), handle_(borrowed) {
  if (const CUresult result = run([&] { return driver.ctx_get_device(&device_); });
      result != CUDA_SUCCESS) {
    throw_invalid("the CUDA context is not usable: {}", driver.describe(result, "cuCtxGetDevice"));
  }
  ordinal_ = ordinal_of(driver, device_);
}

Context::~Context() {
  if (retained_) {
    driver_.device_primary_ctx_release(device_);
  }
}

std::string Context::device_name() const {
  std::array<char, 256> name{};
  driver_.check(driver_.device_get_name(name.data(), name.size() - 1, device_), "cuDeviceGetName");
  return name.data();
}

std::size_t Context::device_bytes() const {
  std::size_t bytes = 0;
  driver_.check(driver_.device_total_mem(&bytes, device_), "cuDeviceTotalMem");
  return bytes;
}

int Context::attribute(CUdevice_attribute which) const {
  int value = 0;
  driver_.check(driver_.device_get_attribute(&value, which, device_), "cuDeviceGetAttribute");
  return value;
}

engine::Capabilities Context::capabilities(Reach reach) const {
  // Atomics that hold beyond one device came with compute capability 6.
  const bool has_system_atomics = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) >= 6;
  switch (reach) {
    case Reach::kDevice:
      return {.access = true, .atomic = true, .concurrent = true, .concurrent_atomic = true};
    case Reach::kHost: {
      const bool unified = supports(CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING);
      return {.access = unified, .atomic = unified && has_system_atomics, .concurrent = unified};
    }
    case Reach::kOwnShared:
    case Reach::kOthersShared: {
      const bool managed = supports(CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY);
      const bool concurrent = managed && supports(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS);
      return {.access = managed,
              .atomic = managed && (reach == Reach::kOwnShared || has_system_atomics),
              .concurrent = concurrent,
              .concurrent_atomic = concurrent && has_system_atomics};
    }
    case Reach::kSystem: {
      const bool pageable = supports(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS);
      const bool atomic = pageable && supports(CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED);
      return {.access = pageable,
              .atomic = atomic,
              .concurrent = pageable,
              .concurrent_atomic = atomic};
    }
  }
  return {};
}

std::uint64_t Context::generation() const noexcept {
  const std::uint64_t before = last_seen_generation();
  // Only a primary context can be reset.
  if (!retained_) {
    return before;
  }
  unsigned long long id = 0;
  const CUresult result = driver_.ctx_get_id(handle_, &id);
  if (result != CUDA_SUCCESS && !is_context_gone(result)) {
    return before;
  }
  const std::uint64_t now = result == CUDA_SUCCESS ? id + 1 : 0;
  if (now != before) {
    generation_.store(now, std::memory_order_relaxed);
  }
  return now;
}

bool Context::is_primary() const {
  if (retained_) {
    return true;
  }
  // Only retaining gives the handle, and that would create the context if it were not active.
  unsigned flags = 0;
  int active = 0;
  driver_.check(driver_.device_primary_ctx_get_state(device_, &flags, &active),
                "cuDevicePrimaryCtxGetState");
  return active != 0 && Context(driver_, ordinal_).handle() == handle_;
}

}  // namespace streampool::cuda
