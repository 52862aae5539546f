#include "backends/custom/custom_backend.hpp"

#include <array>

namespace streampool::custom {
namespace {

/// By their public numbers.
constexpr std::array kKinds{MemoryKind::kDevice, MemoryKind::kHost, MemoryKind::kWriteCombined,
                            MemoryKind::kShared, MemoryKind::kReadOnlyShared};

}  // namespace

CustomBackend::CustomBackend(const streampool_backend_ops_t& ops, void* state)
    : callbacks_(ops, state) {
  for (unsigned kind = 0; kind < kKinds.size(); ++kind) {
    if ((ops.kinds >> kind & 1) != 0) memories_.try_emplace(kKinds[kind], callbacks_, kind);
  }
}

engine::MemoryProvider* CustomBackend::memory_of(MemoryKind kind) {
  const auto found = memories_.find(kind);
  return found != memories_.end() ? &found->second : nullptr;
}

engine::Capabilities CustomBackend::capabilities(Reach reach) {
  const auto offers = [&](unsigned kinds) { return (callbacks_.ops().kinds & kinds) != 0; };
  switch (reach) {
    case Reach::kDevice:
      return {.access = offers(STREAMPOOL_OFFERS_DEVICE)};
    case Reach::kHost:
      return {.access = offers(STREAMPOOL_OFFERS_HOST | STREAMPOOL_OFFERS_WRITE_COMBINED)};
    case Reach::kOwnShared:
      return {.access = offers(STREAMPOOL_OFFERS_SHARED | STREAMPOOL_OFFERS_READ_ONLY_SHARED)};
    case Reach::kOthersShared:
    case Reach::kSystem:
      break;
  }
  return {};
}

}  // namespace streampool::custom
