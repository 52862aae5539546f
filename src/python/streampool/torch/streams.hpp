// The library's queues for one GPU's streams.
#pragma once

#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAStream.h>

#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "driver.hpp"
#include "streampool/queue.hpp"

namespace streampool::pytorch {

inline bool is_capturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  C10_CUDA_CHECK(cudaStreamIsCapturing(stream, &status));
  return status != cudaStreamCaptureStatusNone;
}

/// Empty if the stream is not capturing.
inline std::optional<c10::CaptureId_t> capture_of(cudaStream_t stream) {
  // The default stream cannot capture, and asking it fails while a blocking stream does.
  if (stream == nullptr) return std::nullopt;
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  c10::CaptureId_t id = 0;
  C10_CUDA_CHECK(cudaStreamGetCaptureInfo(stream, &status, &id));
  return status != cudaStreamCaptureStatusNone ? std::optional(id) : std::nullopt;
}

inline bool is_green_context_current() {
  // The function came with CUDA 12.4.
  using GetGreenContext = int (*)(cudaStream_t, void**);
  static const auto get = driver_function<GetGreenContext>("cuStreamGetGreenCtx");
  void* green = nullptr;
  return get != nullptr && get(nullptr, &green) == 0 && green != nullptr;
}

/// Tensors live on a framework's queue, whose frees keep the order that PyTorch's programs count
/// on. For `record_stream` each stream has an ordinary queue too, which awaits that stream alone.
/// The caller holds the allocator's lock.
class Streams {
 public:
  explicit Streams(const Device& device) : device_(device) {}

  /// For the tensors of a stream that PyTorch never destroys. Null for any other stream.
  const Queue* lasting_home(c10::cuda::CUDAStream stream) {
    const Lasting* const lasting = find_lasting(stream);
    return lasting != nullptr ? &lasting->home : nullptr;
  }
  /// For the tensors of any other. It is kept until its handle comes back as another stream's.
  std::shared_ptr<const Queue> external_home(cudaStream_t stream) {
    std::shared_ptr<const Queue>& known = external_homes_[stream];
    // A capturing stream does not tell which it is.
    if (known != nullptr && is_capturing(stream)) return known;
    const Queue home = make_home(stream);
    if (known == nullptr || *known != home) known = std::make_shared<const Queue>(home);
    return known;
  }

  /// That of an external stream must not outlast the call that named the stream.
  Queue ordinary(c10::cuda::CUDAStream stream) {
    // Under a green context the default stream is another, out of a free's reach. So is the
    // per-thread stream, and a use by that awaits the whole device.
    if (stream.stream() == nullptr && is_green_context_current()) {
      return Queue::wrap(device_, cudaStreamPerThread);
    }
    Lasting* const lasting = find_lasting(stream);
    if (lasting == nullptr) return Queue::wrap(device_, stream.stream());
    if (!lasting->ordinary) lasting->ordinary = Queue::wrap(device_, stream.stream());
    return *lasting->ordinary;
  }
  [[nodiscard]] std::vector<cudaStream_t> lasting() const {
    std::vector<cudaStream_t> streams;
    streams.reserve(lasting_.size());
    for (const auto& [stream, queues] : lasting_) streams.push_back(stream);
    return streams;
  }

 private:
  struct Lasting {
    Queue home;
    std::optional<Queue> ordinary;
  };

  [[nodiscard]] Queue make_home(cudaStream_t stream) const {
    return Queue::wrap_for_framework(device_, stream, "torch");
  }
  Lasting* find_lasting(c10::cuda::CUDAStream stream) {
    const cudaStream_t handle = stream.stream();
    if (const auto found = lasting_.find(handle); found != lasting_.end()) return &found->second;
    // An external stream's id is its handle, and PyTorch's own are odd, or 0 for the default.
    if (stream.id() != 0 && stream.id() % 2 == 0) return nullptr;
    return &lasting_.emplace(handle, Lasting{make_home(handle)}).first->second;
  }

  const Device device_;
  std::unordered_map<cudaStream_t, Lasting> lasting_;
  std::unordered_map<cudaStream_t, std::shared_ptr<const Queue>> external_homes_;
};

}  // namespace streampool::pytorch
