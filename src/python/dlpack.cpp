// DLPack capsules for streampool.Buffer. Their deleters are native, since a consumer may call one
// on any thread, without the GIL, or after the interpreter has gone.
#include <cstdint>
#include <memory>
#include <vector>

#include "streampool/streampool.h"

// From Python's stable ABI, so that one build serves every version and needs no Python headers.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
void* PyCapsule_New(void* pointer, const char* name, void (*destructor)(void* capsule));
int PyCapsule_IsValid(void* capsule, const char* name);
void* PyCapsule_GetPointer(void* capsule, const char* name);
}
// NOLINTEND(readability-identifier-naming)

namespace {

// The three layouts of DLPack 1.0.
struct Tensor {
  void* data;
  std::int32_t device_type;
  std::int32_t device_id;
  std::int32_t dimensions;
  std::uint8_t type_code;
  std::uint8_t bits;
  std::uint16_t lanes;
  std::int64_t* shape;
  std::int64_t* strides;
  std::uint64_t byte_offset;
};

struct LegacyTensor {
  static constexpr const char* kCapsuleName = "dltensor";
  Tensor tensor;
  void* context;
  void (*deleter)(LegacyTensor*);
};

struct VersionedTensor {
  static constexpr const char* kCapsuleName = "dltensor_versioned";
  static constexpr std::uint64_t kIsCopied = 2;
  std::uint32_t major = 1;
  std::uint32_t minor = 0;
  void* context;
  void (*deleter)(VersionedTensor*);
  std::uint64_t flags;
  Tensor tensor;
};

using Share = std::shared_ptr<void>;

template <typename Managed>
struct Export {
  Managed managed;
  Share block;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;
};

template <typename Managed>
void* make_capsule(const Share& block, Managed managed) {
  const Tensor& tensor = managed.tensor;
  auto* const made =
      new Export<Managed>{managed, block, {tensor.shape, tensor.shape + tensor.dimensions}};
  made->strides.assign(made->shape.size(), 1);
  for (std::size_t axis = made->shape.size(); axis > 1; --axis) {
    made->strides[axis - 2] = made->strides[axis - 1] * made->shape[axis - 1];
  }
  made->managed.tensor.shape = made->shape.data();
  made->managed.tensor.strides = made->strides.data();
  made->managed.context = made;
  made->managed.deleter = [](Managed* self) {
    delete static_cast<Export<Managed>*>(self->context);
  };
  // A consumer renames the capsule when it takes the tensor over.
  const auto drop_unless_taken = [](void* capsule) {
    if (PyCapsule_IsValid(capsule, Managed::kCapsuleName) == 0) return;
    auto* const self = static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::kCapsuleName));
    self->deleter(self);
  };
  void* const capsule = PyCapsule_New(&made->managed, Managed::kCapsuleName, drop_unless_taken);
  if (capsule == nullptr) delete made;
  return capsule;
}

}  // namespace

extern "C" {

STREAMPOOL_API void* streampool_dlpack_own(streampool_pool_t* pool, void* block,
                                           streampool_queue_t* queue) {
  streampool_pool_retain(pool);
  streampool_queue_retain(queue);
  return new Share(block, [pool, queue](void* data) {
    streampool_pool_deallocate(pool, data, queue);
    streampool_queue_release(queue);
    streampool_pool_release(pool);
  });
}

STREAMPOOL_API void streampool_dlpack_drop(void* share) { delete static_cast<Share*>(share); }

/// A new capsule. The caller holds the GIL.
STREAMPOOL_API void* streampool_dlpack_export(void* share, std::int32_t device_type,
                                              std::int32_t device_id, std::uint8_t type_code,
                                              std::uint8_t bits, std::int64_t* shape,
                                              std::int32_t dimensions, bool is_versioned,
                                              bool is_copy) {
  const Share& block = *static_cast<Share*>(share);
  const Tensor tensor{block.get(), device_type, device_id, dimensions, type_code, bits, 1, shape};
  if (!is_versioned) return make_capsule(block, LegacyTensor{.tensor = tensor});
  return make_capsule(
      block, VersionedTensor{.flags = is_copy ? VersionedTensor::kIsCopied : 0, .tensor = tensor});
}
}
