#pragma once

#include <cstddef>
#include <map>

#include "backends/level_zero/types.hpp"

namespace streampool::level_zero {

/// Counts what the process has taken of one memory. The core of Level Zero cannot say how much is
/// free, and a driver may grant more than there is, only to lose the device when work touches it.
class Ledger {
 public:
  /// `whole` is the ledger of the device that this one is one of `parts` equal parts of.
  explicit Ledger(std::size_t total, Ledger* whole = nullptr, std::size_t parts = 1)
      : total_(total), whole_(whole), parts_(parts) {}

  /// For pinned memory.
  static Ledger& of_host();

  [[nodiscard]] bool try_charge(std::size_t size);
  void refund(std::size_t size) noexcept;
  [[nodiscard]] engine::MemoryInfo info() const;

 private:
  [[nodiscard]] std::size_t free_bytes() const SP_REQUIRES(all_ledgers_);

  /// One for all, since a charge counts against the whole device too.
  static inline constinit Mutex all_ledgers_;
  std::size_t total_;
  Ledger* whole_;
  std::size_t parts_;
  std::size_t charged_here_ SP_GUARDED_BY(all_ledgers_) = 0;
  std::size_t charged_to_parts_ SP_GUARDED_BY(all_ledgers_) = 0;
};

/// What one context has charged to the ledgers. Memory that is never freed, as after a lost device,
/// is refunded when the context is destroyed.
class Charges {
 public:
  Charges() = default;
  Charges(const Charges&) = delete;
  Charges& operator=(const Charges&) = delete;
  ~Charges();

  [[nodiscard]] bool try_charge(Ledger& ledger, std::size_t size);
  void refund(Ledger& ledger, std::size_t size) noexcept;

 private:
  Mutex mutex_;
  std::map<Ledger*, std::size_t> by_ledger_ SP_GUARDED_BY(mutex_);
};

}  // namespace streampool::level_zero
