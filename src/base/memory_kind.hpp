#pragma once

#include <cstddef>

#include "pool/provider/backend.hpp"
#include "streampool/memory_kind.hpp"

namespace streampool::detail {

inline constexpr std::size_t kKindCount = 5;

/// Throws for a value that is no kind.
engine::MemoryKind to_engine(MemoryKind kind);

constexpr bool is_host(MemoryKind kind) {
  return kind == MemoryKind::host || kind == MemoryKind::write_combined;
}

constexpr bool is_shared(MemoryKind kind) {
  return kind == MemoryKind::shared || kind == MemoryKind::read_only_shared;
}

}  // namespace streampool::detail
