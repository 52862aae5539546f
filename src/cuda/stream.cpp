#include "src/cuda/stream.hpp"

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

#include "pool/base/failure.hpp"
#include "src/base/errors.hpp"

namespace streampool::c_api {
namespace {

/// The device that a handle's stream had last. It is only a guess: handles come back as other
/// streams, and two threads may write one entry.
class DeviceHint {
 public:
  static DeviceHint& of(CUstream handle) {
    static constinit std::array<DeviceHint, std::size_t{1} << kBits> hints{};
    // Fibonacci hashing.
    return hints[(std::bit_cast<std::uintptr_t>(handle) * 0x9E3779B97F4A7C15) >> (64 - kBits)];
  }

  [[nodiscard]] const CudaDevice* device_for(CUstream handle) const {
    return handle_ == handle ? device_.load() : nullptr;
  }
  void set(CUstream handle, const CudaDevice* device) {
    if (device_for(handle) == device) return;
    handle_ = handle;
    device_ = device;
  }

 private:
  static constexpr unsigned kBits = 12;

  std::atomic<CUstream> handle_{nullptr};
  std::atomic<const CudaDevice*> device_{nullptr};
};

/// Null unless the stream is that device's, and not capturing.
engine::TimelineTable::Pin find_timeline(const CudaDevice& device, CUstream handle) {
  try {
    return device.streams().find_raw(to_handle(handle));
  } catch (const engine::Failure& failure) {
    if (failure.cause() != engine::Failure::Cause::kInvalidArgument) throw;
    return nullptr;
  }
}

}  // namespace

const CudaDevice& Stream::primary_device() const {
  detail::Drivers::claim(Backend::cuda);
  if (device == nullptr) {
    detail::reject_unsupported("the stream is not of a device's primary context");
  }
  return *device;
}

void* Stream::allocate(std::size_t size, const Pool& pool) const {
  if (queue == nullptr) {  // A Queue's calls check this themselves.
    detail::DeviceState& state = primary_device().state();
    detail::Access::state(pool)->engine().check_serves(state);
  }
  return device->streams(pool).allocate(size, native(), engine::kTextureAlignment);
}

Stream Stream::find(CUstream handle, engine::TimelineTable::Pin& pin) {
  if (is_cuda_inherited()) return {handle};
  if (cuda::is_default(handle)) return find_default(handle);
  DeviceHint& hint = DeviceHint::of(handle);
  if (const CudaDevice* const device = hint.device_for(handle)) {
    // The call needs the stream's id anyway, and a device that knows the id has the stream.
    pin = find_timeline(*device, handle);
    if (pin != nullptr || device->streams().find_lasting(to_handle(handle)) != nullptr) {
      return {
          .handle = handle, .context = device->context(), .device = device, .timeline = pin.get()};
    }
  }
  const Stream found = ask_driver(handle);
  hint.set(handle, found.device);
  return found;
}

Stream Stream::find_default(CUstream handle) {
  const cuda::Driver& driver = own_driver();
  CUcontext current = nullptr;
  driver.check(driver.ctx_get_current(&current), "cuCtxGetCurrent");
  const CudaDevice* const device =
      current != nullptr ? CudaDevice::find(current) : &CudaDevice::at(0);
  const Stream found =
      device != nullptr ? Stream{handle, device->context(), device} : ask_driver(handle);
  const Promises::Promise* const promise =
      Promises::find(Promises::key_of(found.handle, found.context));
  return promise != nullptr ? of(*promise, handle) : found;
}

Stream Stream::ask_driver(CUstream handle) {
  cuda::StreamOwner owner;
  call_driver("cuStreamGetCtx", [&] { return find_owner(cuda::Driver::get(), handle, owner); });
  if (owner.is_green && cuda::is_legacy(handle)) {
    handle = std::bit_cast<CUstream>(cuda::kGreenDefaultQueue);
  }
  return {handle, owner.context, CudaDevice::of(owner.context)};
}

}  // namespace streampool::c_api
