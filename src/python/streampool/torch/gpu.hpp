// One GPU's pool, the queues for PyTorch's streams, and the private pools of graphs and MemPool.
#pragma once

#include <c10/cuda/CUDAGuard.h>

#include <algorithm>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <thread>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ledger.hpp"
#include "streampool/graph.hpp"

namespace streampool::pytorch {

struct PrivatePool {
  /// Empty for one with an allocator of its own.
  std::optional<GraphMemory> memory;
  int use_count = 0;
  bool helps_when_out_of_memory = false;
};

/// The caller holds the allocator's lock, but for the first three calls.
class Gpu {
 public:
  explicit Gpu(c10::DeviceIndex index) : index_(index), device_(Backend::cuda, index) {}

  [[nodiscard]] const Device& device() const { return device_; }
  [[nodiscard]] const Pool& pool() const { return pool_; }
  /// The limit that STREAMPOOL_CONF gave.
  [[nodiscard]] std::size_t first_limit() const { return first_limit_; }

  /// Null for an external stream. PyTorch never destroys its own, and announces their captures.
  const Queue* lasting_queue(cudaStream_t stream, bool is_known_to_last) {
    auto found = queues_.find(stream);
    if (found == queues_.end()) {
      if (!is_known_to_last) return nullptr;
      found = queues_.emplace(stream, Queue::wrap(device_, stream)).first;
    }
    return &found->second;
  }
  const Queue* lasting_queue(c10::cuda::CUDAStream stream) {
    // An external stream's id is its handle, and PyTorch's own are odd, or 0 for the default.
    return lasting_queue(stream.stream(), stream.id() == 0 || stream.id() % 2 != 0);
  }
  Queue queue(c10::cuda::CUDAStream stream) {
    const Queue* const lasting = lasting_queue(stream);
    return lasting != nullptr ? *lasting : Queue::wrap(device_, stream.stream());
  }
  [[nodiscard]] std::vector<Queue> lasting_queues() const {
    std::vector<Queue> queues;
    queues.reserve(queues_.size());
    for (const auto& [stream, queue] : queues_) queues.push_back(queue);
    return queues;
  }

  [[nodiscard]] const std::map<c10::MempoolId_t, PrivatePool>& private_pools() const {
    return private_pools_;
  }
  PrivatePool& private_pool(c10::MempoolId_t id) {
    const auto found = private_pools_.find(id);
    TORCH_CHECK(found != private_pools_.end(), "there is no memory pool (", id.first, ", ",
                id.second, ") on this device");
    return found->second;
  }
  PrivatePool& use(c10::MempoolId_t id, bool has_own_allocator) {
    const auto [found, is_new] = private_pools_.try_emplace(id);
    if (is_new && !has_own_allocator) found->second.memory.emplace(pool_);
    ++found->second.use_count;
    return found->second;
  }
  void release(c10::MempoolId_t id) {
    if (--private_pool(id).use_count != 0) return;
    private_pools_.erase(id);
    has_released_pool = true;
  }

  /// Until `end`, the pool serves the streams that `filter` accepts.
  void begin(c10::MempoolId_t id, std::function<bool(cudaStream_t)> filter) {
    end_abandoned_captures();
    const c10::cuda::CUDAStream stream = c10::cuda::getCurrentCUDAStream(index_);
    const Queue origin = queue(stream);
    // A graph's filter accepts nothing until its capture has begun.
    const bool is_for_graph = !filter(stream.stream());
    const PrivatePool& pool = use(id, false);
    Scope& scope = scopes_.emplace_front(id, std::move(filter), stream.stream(), is_for_graph);
    try {
      pool.memory ? scope.capture.emplace(origin, *pool.memory) : scope.capture.emplace(device_);
    } catch (...) {
      scopes_.pop_front();
      release(id);
      throw;
    }
  }
  void end(c10::MempoolId_t id) {
    const auto found = std::ranges::find(scopes_, id, &Scope::id);
    TORCH_CHECK(found != scopes_.end(), "endAllocateToPool: not currently recording to mempool_id");
    scopes_.erase(found);
  }
  /// When a capture fails, PyTorch may call neither `end` nor `release`.
  void end_abandoned_captures() {
    scopes_.remove_if([&](const Scope& scope) {
      const bool is_abandoned = scope.is_for_graph && scope.thread == std::this_thread::get_id() &&
                                !is_capturing(scope.origin);
      if (is_abandoned) release(scope.id);
      return is_abandoned;
    });
  }
  [[nodiscard]] bool may_be_capturing() const { return !scopes_.empty(); }
  /// The private pool that serves the stream now.
  [[nodiscard]] c10::MempoolId_t route(cudaStream_t stream) const {
    for (const Scope& scope : scopes_) {
      if (scope.filter(stream)) return scope.id;
    }
    return kNoPool;
  }

  /// Since the cache was last emptied.
  bool has_released_pool = false;

 private:
  struct Scope {
    Scope(c10::MempoolId_t id, std::function<bool(cudaStream_t)> filter, cudaStream_t origin,
          bool is_for_graph)
        : id(std::move(id)),
          filter(std::move(filter)),
          origin(origin),
          is_for_graph(is_for_graph) {}

    c10::MempoolId_t id;
    std::function<bool(cudaStream_t)> filter;
    cudaStream_t origin;
    bool is_for_graph;
    std::thread::id thread = std::this_thread::get_id();
    std::optional<Capture> capture;
  };

  static bool is_capturing(cudaStream_t stream) {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    C10_CUDA_CHECK(cudaStreamIsCapturing(stream, &status));
    return status != cudaStreamCaptureStatusNone;
  }

  const c10::DeviceIndex index_;
  const Device device_;
  const Pool pool_ = device_.default_pool();
  const std::size_t first_limit_ = pool_.limit();
  std::unordered_map<cudaStream_t, Queue> queues_;
  std::map<c10::MempoolId_t, PrivatePool> private_pools_;
  /// Innermost first.
  std::list<Scope> scopes_;
};

}  // namespace streampool::pytorch
