#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>

#include "backends/cuda/driver.hpp"
#include "backends/cuda/stream_handles.hpp"
#include "backends/cuda/types.hpp"

namespace streampool::cuda {

inline bool is_context_gone(CUresult result) {
  return result == CUDA_ERROR_INVALID_CONTEXT || result == CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

/// For a context that has been retained. It does nothing unless a reset has left that inactive.
void restart_primary_context(const Driver& driver, CUdevice device) noexcept;

/// In the default capture mode a call that allocates, frees, queries or waits fails, and
/// invalidates the capture, while any thread captures a graph in global mode.
template <typename Call>
CUresult in_relaxed_mode(const Driver& driver, const Call& call) noexcept {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  if (const CUresult relaxed = driver.exchange_capture_mode(&mode); relaxed != CUDA_SUCCESS) {
    return relaxed;
  }
  const CUresult result = call();
  driver.exchange_capture_mode(&mode);
  return result;
}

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
  [[nodiscard]] engine::Capabilities capabilities(Reach reach) const;
  /// Creates no context.
  [[nodiscard]] bool is_primary() const;

  /// A number that changes when cudaDeviceReset destroys the context's streams and events.
  [[nodiscard]] std::uint64_t generation() const noexcept;
  /// What `generation` gave last. It makes no driver call.
  [[nodiscard]] std::uint64_t last_seen_generation() const {
    return generation_.load(std::memory_order_relaxed);
  }

  /// Makes this context current for the length of `call`, which returns a CUresult. After a reset
  /// it starts the context again, as the runtime would.
  template <typename Call>
  [[nodiscard]] CUresult run(const Call& call) const noexcept {
    const CUresult result = run_once(call);
    if (!retained_ || !is_context_gone(result)) [[likely]] {
      return result;
    }
    restart_primary_context(driver_, device_);
    return run_once(call);
  }

  template <typename Call>
  [[nodiscard]] CUresult run_relaxed(const Call& call) const noexcept {
    return run([&] { return in_relaxed_mode(driver_, call); });
  }

  /// `run_relaxed` for one function of the driver.
  template <typename... Parameters>
  [[nodiscard]] CUresult invoke(CUresult(CUDAAPI* function)(Parameters...),
                                std::type_identity_t<Parameters>... arguments) const noexcept {
    return run_relaxed([&] { return function(arguments...); });
  }

  // For calls on a queue. A context switch would turn a green default stream into another stream.
  template <typename Call>
  [[nodiscard]] CUresult run(QueueHandle queue, const Call& call) const noexcept {
    return queue == kGreenDefaultQueue ? call() : run(call);
  }

  template <typename Call>
  [[nodiscard]] CUresult run_relaxed(QueueHandle queue, const Call& call) const noexcept {
    return run(queue, [&] { return in_relaxed_mode(driver_, call); });
  }

 private:
  template <typename Call>
  [[nodiscard]] CUresult run_once(const Call& call) const noexcept {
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

  const Driver& driver_;
  CUcontext handle_ = nullptr;
  CUdevice device_ = 0;
  int ordinal_ = 0;
  bool retained_ = false;
  mutable std::atomic<std::uint64_t> generation_{0};
};

int count_devices(const Driver& driver);
CUdevice device_at(const Driver& driver, int ordinal);

}  // namespace streampool::cuda
