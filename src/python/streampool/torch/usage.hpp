// PyTorch's statistics of one GPU's tensors, kept with no lock.
#pragma once

#include <c10/core/CachingDeviceAllocator.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace streampool::pytorch {

/// Where PyTorch's statistics draw the line between small and large.
inline constexpr std::size_t kLargestSmallBlock = std::size_t{1} << 20;

inline constexpr std::size_t kAlignment = 512;

/// By default as PyTorch does, so that both count the same bytes for a tensor.
inline std::size_t rounded(std::size_t size, std::size_t unit = kAlignment) {
  return size > SIZE_MAX - unit ? size : (size + unit - 1) / unit * unit;
}

template <typename Count>
void raise_peak(std::atomic<Count>& peak, Count value) {
  Count known = peak;
  while (known < value && !peak.compare_exchange_weak(known, value)) continue;
}

/// Any thread may add and remove. The other calls need the allocator's lock. A peak takes a free
/// that overlaps an allocation to have come first.
class Usage {
 public:
  void add(std::size_t requested) {
    const Type own = type_of(requested);
    const Amounts amounts = amounts_of(requested);
    Totals& totals = totals_of(own);
    const Totals& others = totals_of(own == Type::SMALL_POOL ? Type::LARGE_POOL : Type::SMALL_POOL);
    for (std::size_t measure = 0; measure < kMeasureCount; ++measure) {
      const std::int64_t added = totals.added[measure] += amounts[measure];
      const std::int64_t others_added = others.added[measure];
      const std::int64_t current = added - totals.removed[measure];
      raise_peak(peaks_[measure][index_of(own)], current);
      raise_peak(peaks_[measure][index_of(Type::AGGREGATE)],
                 current + others_added - others.removed[measure]);
    }
  }
  void remove(std::size_t requested) {
    const Amounts amounts = amounts_of(requested);
    Totals& totals = totals_of(type_of(requested));
    for (std::size_t measure = 0; measure < kMeasureCount; ++measure) {
      totals.removed[measure] += amounts[measure];
    }
  }

  [[nodiscard]] std::int64_t allocated_bytes() const {
    return read(kBytes)[index_of(Type::AGGREGATE)].current;
  }
  void copy_to(c10::CachingDeviceAllocator::DeviceStats& stats) const {
    stats.active = stats.allocation = since_reset(kCount);
    stats.active_bytes = stats.allocated_bytes = since_reset(kBytes);
    stats.requested_bytes = since_reset(kRequested);
    stats.num_alloc_retries = retries;
    stats.num_ooms = failures;
  }
  void reset_accumulated() {
    for (std::size_t measure = 0; measure < kMeasureCount; ++measure) {
      at_reset_[measure] = read(measure);
    }
    retries = failures = 0;
  }
  void reset_peaks() {
    for (std::size_t measure = 0; measure < kMeasureCount; ++measure) {
      // In two steps, so that an allocation in between is not lost.
      for (Counter& peak : peaks_[measure]) peak = 0;
      const Stats now = read(measure);
      for (std::size_t type = 0; type < now.size(); ++type) {
        raise_peak(peaks_[measure][type], now[type].current);
      }
    }
  }

  std::int64_t retries = 0;
  std::int64_t failures = 0;

 private:
  using Type = c10::CachingAllocator::StatType;
  using Stats = c10::CachingAllocator::StatArray;
  using Counter = std::atomic<std::int64_t>;
  enum Measure : std::uint8_t { kCount, kBytes, kRequested, kMeasureCount };
  using Amounts = std::array<std::int64_t, kMeasureCount>;

  /// They only rise, so that one write serves both a total and the current value.
  struct alignas(64) Totals {
    std::array<Counter, kMeasureCount> added{};
    std::array<Counter, kMeasureCount> removed{};
  };

  static constexpr std::size_t index_of(Type type) { return static_cast<std::size_t>(type); }
  static Type type_of(std::size_t requested) {
    return requested <= kLargestSmallBlock ? Type::SMALL_POOL : Type::LARGE_POOL;
  }
  static Amounts amounts_of(std::size_t requested) {
    return {1, static_cast<std::int64_t>(rounded(requested)), static_cast<std::int64_t>(requested)};
  }
  Totals& totals_of(Type type) { return type == Type::SMALL_POOL ? small_ : large_; }

  [[nodiscard]] Stats read(std::size_t measure) const {
    Stats stats;
    for (const Type own : {Type::SMALL_POOL, Type::LARGE_POOL}) {
      const Totals& totals = own == Type::SMALL_POOL ? small_ : large_;
      std::int64_t added = 0;
      std::int64_t removed = 0;
      do {  // Until the two are of one moment.
        removed = totals.removed[measure];
        added = totals.added[measure];
      } while (removed != totals.removed[measure]);
      for (const Type type : {Type::AGGREGATE, own}) {
        stats[index_of(type)].allocated += added;
        stats[index_of(type)].freed += removed;
        stats[index_of(type)].current += added - removed;
      }
    }
    return stats;
  }
  [[nodiscard]] Stats since_reset(std::size_t measure) const {
    Stats stats = read(measure);
    for (std::size_t type = 0; type < stats.size(); ++type) {
      stats[type].allocated -= at_reset_[measure][type].allocated;
      stats[type].freed -= at_reset_[measure][type].freed;
      stats[type].peak = std::max(peaks_[measure][type].load(), stats[type].current);
    }
    return stats;
  }

  Totals small_;
  Totals large_;
  std::array<std::array<Counter, std::tuple_size_v<Stats>>, kMeasureCount> peaks_{};
  std::array<Stats, kMeasureCount> at_reset_;
};

}  // namespace streampool::pytorch
