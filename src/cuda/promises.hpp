#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "pool/base/mutex.hpp"
#include "src/cuda/cuda_device.hpp"
#include "streampool/queue.hpp"

namespace streampool::c_api {

/// The process's promised CUDA streams, each with the Queue that holds its promises.
class Promises {
 public:
  struct Promise {
    const CudaDevice& device;
    Queue queue;
  };

  /// The legacy stream is one for each context, and goes by that.
  static const void* key_of(CUstream stream, CUcontext context) {
    if (cuda::is_legacy(stream)) return context;
    return stream;
  }

  /// Takes no lock. The result lasts until its key is withdrawn.
  static const Promise* find(const void* key) {
    const Node* const node = find_node(bucket_of(key), key);
    return node != nullptr ? &*node->promise : nullptr;
  }

  /// Null unless the stream is promised.
  static const Queue* queue_of(CUstream stream, CUcontext context) {
    const Promise* const promise = find(key_of(stream, context));
    return promise != nullptr ? &promise->queue : nullptr;
  }

  static void add(const CudaDevice& device, CUstream stream);
  static void withdraw(const void* key);

 private:
  /// Never freed, since a search may be passing through. A vacant one has itself as its key.
  struct Node {
    std::atomic<const void*> key;
    Node* next = nullptr;
    std::optional<Promise> promise;
  };
  using Bucket = std::atomic<Node*>;

  static constexpr unsigned kBucketBits = 10;

  static Bucket& bucket_of(const void* key) {
    // Fibonacci hashing.
    return buckets[(reinterpret_cast<std::uintptr_t>(key) * 0x9E3779B97F4A7C15) >>
                   (64 - kBucketBits)];
  }

  static Node* find_node(const Bucket& bucket, const void* key) {
    Node* node = bucket.load(std::memory_order_acquire);
    while (node != nullptr && node->key.load(std::memory_order_acquire) != key) node = node->next;
    return node;
  }

  static Node& vacant_node(Bucket& bucket) SP_REQUIRES(changing);

  static inline constinit engine::Mutex changing;
  static inline constinit std::array<Bucket, std::size_t{1} << kBucketBits> buckets{};
};

}  // namespace streampool::c_api
