#include "backends/level_zero/ledger.hpp"

#include <algorithm>

#include "backends/system_memory.hpp"

namespace streampool::level_zero {

Ledger& Ledger::of_host() {
  static Ledger host(system_memory().total_bytes);
  return host;
}

std::size_t Ledger::free_bytes() const {
  const std::size_t free = engine::less_or_zero(total_, charged_here_ + charged_to_parts_);
  if (whole_ == nullptr) return free;
  // A driver spreads the whole device's allocations over its parts.
  return std::min(engine::less_or_zero(free, whole_->charged_here_ / parts_), whole_->free_bytes());
}

bool Ledger::try_charge(std::size_t size) {
  const LockGuard lock(all_ledgers_);
  if (size > free_bytes()) return false;
  charged_here_ += size;
  for (Ledger* above = whole_; above != nullptr; above = above->whole_) {
    above->charged_to_parts_ += size;
  }
  return true;
}

void Ledger::refund(std::size_t size) noexcept {
  const LockGuard lock(all_ledgers_);
  charged_here_ -= size;
  for (Ledger* above = whole_; above != nullptr; above = above->whole_) {
    above->charged_to_parts_ -= size;
  }
}

engine::MemoryInfo Ledger::info() const {
  const LockGuard lock(all_ledgers_);
  return {.free_bytes = free_bytes(), .total_bytes = total_};
}

Charges::~Charges() {
  for (const auto& [ledger, size] : by_ledger_) ledger->refund(size);
}

bool Charges::try_charge(Ledger& ledger, std::size_t size) {
  const LockGuard lock(mutex_);
  std::size_t& charged = by_ledger_[&ledger];
  if (!ledger.try_charge(size)) return false;
  charged += size;
  return true;
}

void Charges::refund(Ledger& ledger, std::size_t size) noexcept {
  const LockGuard lock(mutex_);
  by_ledger_.find(&ledger)->second -= size;
  ledger.refund(size);
}

}  // namespace streampool::level_zero
