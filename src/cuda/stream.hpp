#pragma once

#include <cstddef>

#include "src/cuda/cuda_device.hpp"
#include "src/cuda/promises.hpp"

namespace streampool::c_api {

/// A stream that a look-alike was given, for the length of that call.
struct Stream {
  /// As `effective_stream` gives it.
  CUstream handle = nullptr;
  CUcontext context = nullptr;
  /// Null unless the context is a primary one, and the driver can be asked.
  const CudaDevice* device = nullptr;
  /// Null unless the stream is promised.
  const Queue* queue = nullptr;
  /// Null unless finding the device took the stream's id.
  engine::Timeline* timeline = nullptr;

  /// Gives `call` the Stream.
  template <typename Call>
  static void with(CUstream handle, Call call) {
    if (const Promises::Promise* const promise = Promises::find(handle)) {
      return call(of(*promise, handle));
    }
    with_unpromised(handle, call);
  }

  [[nodiscard]] const CudaDevice& primary_device() const;

  /// From the default pool.
  [[nodiscard]] void* allocate(std::size_t size) const {
    return device->streams().allocate(size, native(), engine::kTextureAlignment);
  }
  void deallocate(void* block) const { device->streams().deallocate(block, native()); }

  [[nodiscard]] void* allocate(std::size_t size, const Pool& pool) const;
  [[nodiscard]] detail::NativeStream native() const { return {to_handle(handle), queue, timeline}; }

 private:
  static Stream of(const Promises::Promise& promise, CUstream handle) {
    return {handle, promise.device.context(), &promise.device, &promise.queue};
  }

  /// Out of line, so that the promised way needs no clean-up.
  template <typename Call>
  [[gnu::noinline]] static void with_unpromised(CUstream handle, Call call) {
    engine::TimelineTable::Pin pin;
    call(find(handle, pin));
  }

  /// `pin` keeps the result's timeline.
  static Stream find(CUstream handle, engine::TimelineTable::Pin& pin);
  static Stream find_default(CUstream handle);
  static Stream ask_driver(CUstream handle);
};

}  // namespace streampool::c_api
