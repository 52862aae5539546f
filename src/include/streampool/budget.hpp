#pragma once

#include <cstddef>
#include <limits>
#include <memory>

#include "streampool/export.h"

namespace streampool {

namespace detail {
struct Access;
class BudgetState;
}  // namespace detail

inline constexpr std::size_t no_limit = std::numeric_limits<std::size_t>::max();

/// A shared handle to one cap on the reserved bytes of several pools, of any devices. A pool that
/// meets it takes the others' idle memory before it fails.
class STREAMPOOL_API Budget {
 public:
  explicit Budget(std::size_t limit);

  Budget(const Budget&) = default;  // No move: a handle is never empty.
  Budget& operator=(const Budget&) = default;

  [[nodiscard]] std::size_t limit() const noexcept;
  /// As Pool::set_limit.
  void set_limit(std::size_t limit) const;
  /// The sum over its pools.
  [[nodiscard]] std::size_t reserved_bytes() const noexcept;

  friend bool operator==(const Budget& a, const Budget& b) { return a.state_ == b.state_; }
  friend bool operator!=(const Budget& a, const Budget& b) { return !(a == b); }

 private:
  friend detail::Access;

  std::shared_ptr<detail::BudgetState> state_;
};

}  // namespace streampool
