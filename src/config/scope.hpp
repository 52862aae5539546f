// Which pools a setting is for: "host", "cuda:1", "level_zero.shared".
#pragma once

#include <optional>
#include <string_view>

#include "streampool/device.hpp"
#include "streampool/memory_kind.hpp"

namespace streampool::config {

/// What scopes tell pools apart by.
struct Target {
  Backend backend = Backend::host;
  int ordinal = 0;
  MemoryKind kind = MemoryKind::device;
  /// As the backend's trait of that name, for one device.
  bool moves_shared_memory_whole = false;
};

/// An empty field covers every value.
struct Scope {
  std::optional<Backend> backend;
  std::optional<int> ordinal;
  std::optional<MemoryKind> kind;

  /// Narrowed by names with dots between them, in lower case. Throws Error.
  [[nodiscard]] Scope narrowed(std::string_view names) const;

  [[nodiscard]] bool covers(const Target& target) const;
  /// Of two that cover a pool, the higher wins.
  [[nodiscard]] int specificity() const;

  friend bool operator==(const Scope&, const Scope&) = default;
};

/// `name` is in lower case. Throws Error, which names the nearest.
MemoryKind parse_kind(std::string_view name);

}  // namespace streampool::config
