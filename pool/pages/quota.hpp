#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "pool/pages/budget.hpp"
#include "pool/policy/request.hpp"
#include "pool/policy/settings.hpp"
#include "pool/provider/backend.hpp"

namespace streampool::engine {

/// How much memory a pool has reserved, and how much more its limit, its budget and the driver
/// allow. One thread at a time may change it; any may read it.
class Quota {
 public:
  enum class Bound : std::uint8_t { kLimit, kBudget, kDevice };

  /// `budget` is null for a pool that shares none. `siblings` are the pools on the same memory.
  Quota(MemoryProvider& memory, std::size_t limit, std::shared_ptr<Budget> budget,
        PoolGroup& siblings);
  Quota(const Quota&) = delete;
  Quota& operator=(const Quota&) = delete;
  ~Quota() { refund(reserved()); }

  /// False if so much more is sure to be refused.
  bool prepare_to_grow(std::size_t bytes);
  /// Comes before the driver is asked.
  bool try_charge(std::size_t bytes);
  void refund(std::size_t bytes) noexcept;
  /// The driver has refused a charge, which is still to be refunded.
  void note_driver_refusal();
  void note_growth();
  /// Asks the driver how much it has free.
  void refresh();
  void reset_peak() { peak_ = reserved(); }
  void set_limit(std::size_t limit) { limit_ = limit; }

  [[nodiscard]] std::size_t reserved() const { return reserved_; }
  [[nodiscard]] std::size_t peak() const { return peak_; }
  [[nodiscard]] std::size_t limit() const { return limit_; }
  [[nodiscard]] Budget* budget() const { return budget_.get(); }
  [[nodiscard]] std::size_t device_bytes() const { return device_bytes_; }
  [[nodiscard]] MemoryInfo ask_device() const { return memory_.info(); }

  [[nodiscard]] std::size_t headroom(Bound bound) const;
  [[nodiscard]] std::size_t headroom() const;
  /// The same, but it asks the driver.
  [[nodiscard]] std::size_t fresh_headroom() const;
  /// Where the driver's latest figure is too little, it asks again.
  [[nodiscard]] bool has_headroom_for(std::size_t bytes) const;
  /// Under the next bound, other pools may give way, so it is too early to count that one.
  [[nodiscard]] std::size_t headroom_at_refusal() const;
  /// No larger request can be met, whatever is freed.
  [[nodiscard]] std::size_t capacity() const;
  /// What a lower limit, its own or its budget's, has left above it.
  [[nodiscard]] std::size_t excess() const;
  /// How much has to go back before the pool may grow by `bytes`.
  [[nodiscard]] std::size_t with_excess(std::size_t bytes) const { return bytes + excess(); }
  /// Makes room for `bytes` under the bound that last refused, in all pools but `asker`.
  [[nodiscard]] Trimmed trim_siblings(std::size_t bytes, const TrimPool& asker) const;
  /// The same under the budget, or on the device, as far as that lacks room for `bytes`.
  Trimmed make_room(Bound bound, std::size_t bytes, const TrimPool& asker) const;
  /// What the budget or the device lacks for `bytes` more.
  [[nodiscard]] std::size_t missing(Bound bound, std::size_t bytes) const;

 private:
  bool refuse(Bound bound) {
    last_refuser_ = bound;
    return false;
  }

  MemoryProvider& memory_;
  const std::shared_ptr<Budget> budget_;
  PoolGroup& siblings_;
  std::size_t device_bytes_ = 0;
  std::atomic<std::size_t> limit_;
  std::atomic<std::size_t> reserved_{0};
  std::atomic<std::size_t> peak_{0};
  /// The driver's latest figure, and this pool's own changes since.
  std::atomic<std::size_t> device_free_{0};
  std::size_t charged_since_asking_ = 0;
  std::atomic<Bound> last_refuser_{Bound::kLimit};
  /// By how much the growth at hand exceeds what the driver calls free, and the least such that it
  /// has refused since the last success.
  std::size_t shortfall_ = 0;
  std::size_t refused_shortfall_ = kUnlimited;
};

}  // namespace streampool::engine
