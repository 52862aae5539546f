#pragma once

#include <cstddef>
#include <string>

#include "backends/cuda/driver.hpp"

namespace streampool::cuda {

/// A context and its device. Runs driver calls there without disturbing the calling thread.
class Context {
 public:
  /// Holds a reference to the device's primary context.
  Context(const Driver& driver, int ordinal);
  /// Borrows the caller's context.
  Context(const Driver& driver, CUcontext borrowed);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  [[nodiscard]] const Driver& driver() const { return driver_; }
  [[nodiscard]] CUcontext handle() const { return handle_; }
  [[nodiscard]] CUdevice device() const { return device_; }
  [[nodiscard]] int ordinal() const { return ordinal_; }

  [[nodiscard]] std::string device_name() const;
  [[nodiscard]] std::size_t device_bytes() const;
  [[nodiscard]] int attribute(CUdevice_attribute which) const;
  [[nodiscard]] bool supports(CUdevice_attribute feature) const { return attribute(feature) != 0; }
  /// Creates no context.
  [[nodiscard]] bool is_primary() const;

  /// Makes this context current for the length of `call`, which returns a CUresult.
  template <typename Call>
  [[nodiscard]] CUresult run(const Call& call) const noexcept {
    CUcontext current = nullptr;
    if (driver_.ctx_get_current(&current) == CUDA_SUCCESS && current == handle_) {
      return call();
    }
    if (const CUresult pushed = driver_.ctx_push_current(handle_); pushed != CUDA_SUCCESS) {
      return pushed;
    }
    const CUresult result = call();
    driver_.ctx_pop_current(&current);
    return result;
  }

  /// Like `run`, in relaxed capture mode. In the default mode a call that allocates, frees, queries
  /// or waits fails, and voids the capture, while any thread captures a graph in global mode.
  template <typename Call>
  [[nodiscard]] CUresult run_relaxed(const Call& call) const noexcept {
    return run([&] {
      CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
      if (const CUresult relaxed = driver_.exchange_capture_mode(&mode); relaxed != CUDA_SUCCESS) {
        return relaxed;
      }
      const CUresult result = call();
      driver_.exchange_capture_mode(&mode);
      return result;
    });
  }

 private:
  const Driver& driver_;
  CUcontext handle_ = nullptr;
  CUdevice device_ = 0;
  int ordinal_ = 0;
  bool retained_ = false;
};

int count_devices(const Driver& driver);
CUdevice device_at(const Driver& driver, int ordinal);

}  // namespace streampool::cuda
