#include "src/base/memory_kind.hpp"

#include <array>

#include "src/base/errors.hpp"

namespace streampool {
namespace {

struct Kind {
  std::string_view name;
  engine::MemoryKind in_engine;
};

constexpr std::array<Kind, detail::kKindCount> kKinds{{
    {"device", engine::MemoryKind::kDevice},
    {"host", engine::MemoryKind::kHost},
    {"write_combined", engine::MemoryKind::kWriteCombined},
    {"shared", engine::MemoryKind::kShared},
    {"read_only_shared", engine::MemoryKind::kReadOnlyShared},
}};

}  // namespace

std::string_view to_string(MemoryKind kind) {
  return detail::row_for("memory kind", kind, kKinds).name;
}

engine::MemoryKind detail::to_engine(MemoryKind kind) {
  return row_for("memory kind", kind, kKinds).in_engine;
}

}  // namespace streampool
