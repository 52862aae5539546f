#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace streampool::engine {

/// Allocations that a queue's cache could not serve, and what they took.
struct Misses {
  std::uint64_t count = 0;
  std::uint64_t waits = 0;
  std::uint64_t stitches = 0;
  std::uint64_t driver_calls = 0;

  void operator+=(const Misses& other) {
    count += other.count;
    waits += other.waits;
    stitches += other.stitches;
    driver_calls += other.driver_calls;
  }
};

/// Bytes in live blocks, and their peak. A queue's cache counts its own changes, and adds them to
/// the pool's whenever it holds the pool's lock anyway.
class Usage {
 public:
  void add(std::size_t bytes, std::size_t requested) noexcept {
    bytes_ += static_cast<std::int64_t>(bytes);
    requested_ += static_cast<std::int64_t>(requested);
    peak_ = std::max(peak_, bytes_);
  }
  void subtract(std::size_t bytes, std::size_t requested) noexcept {
    bytes_ -= static_cast<std::int64_t>(bytes);
    requested_ -= static_cast<std::int64_t>(requested);
  }

  void absorb(const Usage& changes) noexcept {
    peak_ = std::max(peak_, bytes_ + changes.peak_);
    bytes_ += changes.bytes_;
    requested_ += changes.requested_;
  }
  void reset_peak() noexcept { peak_ = bytes_; }

  /// A free on one queue may be counted before the allocation on another.
  [[nodiscard]] std::size_t bytes() const { return at_least_zero(bytes_); }
  [[nodiscard]] std::size_t requested() const { return at_least_zero(requested_); }
  [[nodiscard]] std::size_t peak() const { return at_least_zero(peak_); }

 private:
  static std::size_t at_least_zero(std::int64_t bytes) {
    return static_cast<std::size_t>(std::max<std::int64_t>(bytes, 0));
  }

  std::int64_t bytes_ = 0;
  std::int64_t peak_ = 0;
  std::int64_t requested_ = 0;
};

}  // namespace streampool::engine
