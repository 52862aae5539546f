#include "src/memory_kind.hpp"

#include <array>

#include "src/errors.hpp"

namespace streampool {
namespace {

struct Kind {
  std::string_view name;
  engine::MemoryKind in_engine;
};

const Kind& look_up(MemoryKind kind) {
  static constexpr std::array<Kind, detail::kKindCount> kKinds{{
      {"device", engine::MemoryKind::kDevice},
      {"host", engine::MemoryKind::kHost},
      {"write_combined", engine::MemoryKind::kWriteCombined},
      {"shared", engine::MemoryKind::kShared},
      {"read_only_shared", engine::MemoryKind::kReadOnlyShared},
  }};
  const auto index = static_cast<std::size_t>(kind);
  if (index >= kKinds.size()) detail::reject_enum("memory kind", static_cast<int>(kind));
  return kKinds[index];
}

}  // namespace

std::string_view to_string(MemoryKind kind) { return look_up(kind).name; }

engine::MemoryKind detail::to_engine(MemoryKind kind) { return look_up(kind).in_engine; }

}  // namespace streampool
