// Freed pinned blocks, each behind the work that its streams held at the free.
#pragma once

#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAGuard.h>

#include <algorithm>
#include <deque>
#include <map>
#include <utility>
#include <vector>

namespace streampool::pytorch {

/// The pool could hold these blocks as pending. But it looks at their events only when it needs
/// memory, and PyTorch's statistics count a block as active until its copies are done.
///
/// No call throws for the driver: tensors are freed in destructors, and after it has failed or
/// gone. The caller holds a lock.
class CopyWaits {
 public:
  void add(void* block, c10::cuda::CUDAStream stream) {
    const Key key{stream.device_index(), stream.stream()};
    Line& line = lines_[key];
    line.push_back({block});
    on_device(key.first, [&] { record_missing(key, line); });
  }

  /// A block comes once for each of its streams that has passed the free.
  std::vector<void*> take_finished() {
    std::vector<void*> finished;
    for (auto at = lines_.begin(); at != lines_.end();) {
      on_device(at->first.first, [&] {
        record_missing(at->first, at->second);
        pop_finished(at->first.first, at->second, finished);
      });
      at = at->second.empty() ? lines_.erase(at) : std::next(at);
    }
    return finished;
  }

  /// Whether time alone will end a wait.
  [[nodiscard]] bool is_any_under_way() const {
    return std::ranges::any_of(lines_,
                               [](const auto& at) { return at.second.front().event != nullptr; });
  }

 private:
  struct Wait {
    void* block = nullptr;
    /// Null while the stream is capturing, since an event there would tell nothing of earlier work.
    cudaEvent_t event = nullptr;
  };
  using Key = std::pair<c10::DeviceIndex, cudaStream_t>;
  /// Oldest first.
  using Line = std::deque<Wait>;

  static bool succeeds(cudaError_t status) {
    if (status != cudaSuccess) static_cast<void>(cudaGetLastError());
    return status == cudaSuccess;
  }
  static bool runs_its_work(cudaStream_t stream) {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    return succeeds(cudaStreamIsCapturing(stream, &status)) &&
           status == cudaStreamCaptureStatusNone;
  }
  template <typename Calls>
  static void on_device(c10::DeviceIndex device, const Calls& calls) {
    try {
      const c10::cuda::CUDAGuard guard(device);
      calls();
    } catch (const c10::Error&) {
      return;  // The blocks stay out of use.
    }
  }

  void record_missing(Key key, Line& line) {
    const auto [device, stream] = key;
    auto wait = line.end();
    while (wait != line.begin() && std::prev(wait)->event == nullptr) --wait;
    std::vector<cudaEvent_t>& spares = spare_events_[device];
    for (; wait != line.end() && runs_its_work(stream); ++wait) {
      if (spares.empty()) {
        cudaEvent_t event = nullptr;
        if (!succeeds(cudaEventCreateWithFlags(&event, cudaEventDisableTiming))) return;
        spares.push_back(event);
      }
      if (!succeeds(cudaEventRecord(spares.back(), stream))) return;
      // Another thread may have begun a capture since the first look.
      if (stream != nullptr && !runs_its_work(stream)) return;
      wait->event = spares.back();
      spares.pop_back();
    }
  }

  void pop_finished(c10::DeviceIndex device, Line& line, std::vector<void*>& finished) {
    // In any other mode, a query voids the captures of other threads.
    const c10::cuda::CUDAStreamCaptureModeGuard mode(cudaStreamCaptureModeRelaxed);
    while (!line.empty() && line.front().event != nullptr) {
      const cudaError_t status = cudaEventQuery(line.front().event);
      if (!succeeds(status)) {
        if (status == cudaErrorNotReady) return;
        // These may never end, so they start again.
        for (Wait& wait : line) spare(device, wait);
        return;
      }
      finished.push_back(line.front().block);
      spare(device, line.front());
      line.pop_front();
    }
  }
  void spare(c10::DeviceIndex device, Wait& wait) {
    if (wait.event != nullptr) spare_events_[device].push_back(std::exchange(wait.event, nullptr));
  }

  std::map<Key, Line> lines_;
  std::map<c10::DeviceIndex, std::vector<cudaEvent_t>> spare_events_;
};

}  // namespace streampool::pytorch
