#include "src/python/native/dlpack_export.h"

#include <cstdint>
#include <memory>
#include <new>
#include <type_traits>
#include <vector>

struct BlockShare {
  std::shared_ptr<void> block;
};

namespace {

// Nothing here is newer than that, and some consumers refuse a later one.
constexpr DLPackVersion kVersion{1, 0};

template <typename Managed>
constexpr const char* kCapsuleName =
    std::is_same_v<Managed, DLManagedTensor> ? "dltensor" : "dltensor_versioned";

template <typename Managed>
struct Export {
  Managed managed;
  BlockShare share;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;
};

// A consumer renames the capsule when it takes the tensor over.
template <typename Managed>
void drop_unless_taken(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kCapsuleName<Managed>) == 0) return;
  auto* const self = static_cast<Managed*>(PyCapsule_GetPointer(capsule, kCapsuleName<Managed>));
  self->deleter(self);
}

template <typename Managed>
PyObject* make_capsule(const BlockShare& share, Managed managed) {
  auto made = std::make_unique<Export<Managed>>(Export<Managed>{managed, share});
  DLTensor& tensor = made->managed.dl_tensor;
  made->shape.assign(tensor.shape, tensor.shape + tensor.ndim);
  made->strides.assign(made->shape.size(), 1);
  for (std::size_t axis = made->shape.size(); axis > 1; --axis) {
    made->strides[axis - 2] = made->strides[axis - 1] * made->shape[axis - 1];
  }
  tensor.data = share.block.get();
  tensor.shape = made->shape.data();
  tensor.strides = made->strides.data();
  made->managed.deleter = [](Managed* self) {
    delete static_cast<Export<Managed>*>(self->manager_ctx);
  };
  PyObject* const capsule =
      PyCapsule_New(&made->managed, kCapsuleName<Managed>, drop_unless_taken<Managed>);
  if (capsule == nullptr) return nullptr;
  void*& context = made->managed.manager_ctx;
  context = made.release();
  return capsule;
}

}  // namespace

BlockShare* block_share_create(streampool_pool_t* pool, void* block, streampool_queue_t* queue) {
  streampool_pool_retain(pool);
  streampool_queue_retain(queue);
  const auto free_block = [pool, queue](void* data) {
    streampool_pool_deallocate(pool, data, queue);
    streampool_queue_release(queue);
    streampool_pool_release(pool);
  };
  try {
    std::shared_ptr<void> owner(block, free_block);
    return new BlockShare{std::move(owner)};
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

void block_share_release(BlockShare* share) { delete share; }

PyObject* block_share_export(const BlockShare* share, DLTensor tensor, bool is_versioned,
                             bool is_copy) {
  try {
    if (!is_versioned) return make_capsule(*share, DLManagedTensor{.dl_tensor = tensor});
    const std::uint64_t flags = is_copy ? DLPACK_FLAG_BITMASK_IS_COPIED : 0;
    return make_capsule(
        *share, DLManagedTensorVersioned{.version = kVersion, .flags = flags, .dl_tensor = tensor});
  } catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
  }
}
