#include "src/cuda/promises.hpp"

namespace streampool::c_api {

Promises::Node& Promises::vacant_node(Bucket& bucket) {
  for (Node* node = bucket; node != nullptr; node = node->next) {
    if (node->key == node) return *node;
  }
  auto* const node = new Node{.next = bucket};
  node->key = node;
  bucket = node;
  return *node;
}

void Promises::add(const CudaDevice& device, CUstream stream) {
  // These are another stream in each thread, so their handles can promise nothing.
  if (stream == CU_STREAM_PER_THREAD || to_handle(stream) == cuda::kGreenDefaultQueue) return;
  const void* const key = key_of(stream, device.context());
  const engine::LockGuard lock(changing);
  if (find(key) != nullptr) return;
  Node& node = vacant_node(bucket_of(key));
  node.promise.emplace(Promise{device, Queue::wrap(device.device(), stream)});
  node.key = key;
}

void Promises::withdraw(const void* key) {
  const engine::LockGuard lock(changing);
  if (Node* const node = find_node(bucket_of(key), key)) {
    node->key = node;
    node->promise.reset();
  }
}

}  // namespace streampool::c_api
