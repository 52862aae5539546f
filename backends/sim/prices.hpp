// What the driver's calls took on an H100 with driver 580. Reserving addresses was not measured,
// and counts as free.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

#include "backends/sim/types.hpp"

namespace streampool::sim::prices {

using namespace std::chrono_literals;

/// For one page or allocation.
struct Price {
  std::chrono::nanoseconds first_2_mib;
  std::chrono::nanoseconds each_further_2_mib{};

  [[nodiscard]] constexpr std::chrono::nanoseconds of(std::size_t size) const {
    return first_2_mib +
           each_further_2_mib * static_cast<std::int64_t>((size - 1) / (2 * engine::kMiB));
  }
};

inline constexpr Price kCreate{12us, 70ns};
inline constexpr Price kCreateOnHost{490us, 490us};
inline constexpr Price kDestroy{13us, 800ns};
// These three are for each page in the range, whatever its size.
inline constexpr std::chrono::nanoseconds kMap = 1500ns;
inline constexpr std::chrono::nanoseconds kSetAccess = 31us;
inline constexpr std::chrono::nanoseconds kUnmap = 20us;

struct SegmentPrices {
  Price allocate;
  Price deallocate;
};

constexpr SegmentPrices of_segment(MemoryKind kind, std::size_t size) {
  // Only the sum of the two was measured. It is split as for a page.
  if (!engine::is_host(kind)) return {{45us, 70ns}, {32us, 900ns}};
  // The CUDA backend registers these. They were measured on an H200 with 16 cores.
  if (kind == MemoryKind::kHost && size >= 8 * engine::kMiB)
    return {{1800us, 123us}, {100us, 42us}};
  return {{750us, 880us}, {250us, 220us}};
}

}  // namespace streampool::sim::prices
