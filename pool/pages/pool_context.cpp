#include "pool/pages/pool_context.hpp"

#include "pool/base/failure.hpp"

namespace streampool::engine {

PageProvider* PoolContext::page_provider(Mapping mapping) const {
  if (kind != MemoryKind::kDevice || external) return nullptr;
  if (mapping == Mapping::kOn && device.pages() == nullptr) {
    throw Failure(Failure::Cause::kUnsupported, "mapping=on, but the device cannot map memory");
  }
  const bool maps =
      mapping == Mapping::kAuto ? device.backend().prefers_mapping() : mapping == Mapping::kOn;
  return maps ? device.pages() : nullptr;
}

SharingProvider* PoolContext::sharing_provider(Mapping mapping) const {
  if (mapping != Mapping::kSingle || kind != MemoryKind::kDevice || external) return nullptr;
  Backend& backend = device.backend();
  if (backend.sharing() == nullptr || backend.pages() == nullptr) {
    throw Failure(Failure::Cause::kUnsupported,
                  "mapping=single, but the device cannot share mapped memory");
  }
  return backend.sharing();
}

AsanView* PoolContext::asan_view(Mapping mapping) const {
  return !external && page_provider(mapping) == nullptr ? device.asan_view(kind) : nullptr;
}

}  // namespace streampool::engine
