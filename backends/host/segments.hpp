#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "backends/host/jemalloc_arena.hpp"
#include "backends/host/types.hpp"

namespace streampool::host {

/// Segments of every kind, from a jemalloc arena. Without jemalloc they come from mmap, or below
/// 2 MiB from malloc. A segment takes physical memory only as it is touched.
class Segments final : public engine::MemoryProvider {
 public:
  explicit Segments(const char* jemalloc_file);

  /// Says which source is in use, and why.
  [[nodiscard]] const std::string& description() const { return description_; }

  std::optional<Address> allocate(std::size_t size) override;
  void deallocate(Extent memory) override;
  engine::MemoryInfo info() override;

 private:
  std::optional<JemallocArena> arena_;
  std::string description_;
  const std::size_t machine_bytes_;
};

}  // namespace streampool::host
