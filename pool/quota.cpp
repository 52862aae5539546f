#include "pool/quota.hpp"

#include <utility>

#include "pool/settings.hpp"

namespace streampool::engine {
namespace {

/// Asking for the free memory costs about as much as mapping a page.
constexpr std::size_t kGrowthBetweenAsking = 512 * kMiB;

}  // namespace

Quota::Quota(MemoryProvider& memory, std::size_t limit, std::shared_ptr<Budget> budget)
    : memory_(memory), budget_(std::move(budget)), limit_(limit) {
  const MemoryInfo device = ask_device();
  device_bytes_ = device.total_bytes;
  device_free_ = device.free_bytes;
}

bool Quota::prepare_to_grow(std::size_t bytes) {
  if (bytes > headroom(Bound::kLimit) || bytes > headroom(Bound::kBudget)) return false;
  if (charged_since_asking_ >= kGrowthBetweenAsking || bytes > device_free_) {
    device_free_ = ask_device().free_bytes;
    charged_since_asking_ = 0;
  }
  return true;
}

bool Quota::try_charge(std::size_t bytes) {
  if (bytes > headroom(Bound::kLimit) || (budget_ && !budget_->try_charge(bytes))) return false;
  reserved_ += bytes;
  device_free_ = less_or_zero(device_free_, bytes);
  charged_since_asking_ += bytes;
  return true;
}

void Quota::refund(std::size_t bytes) noexcept {
  reserved_ -= bytes;
  device_free_ += bytes;
  if (budget_) budget_->refund(bytes);
}

std::size_t Quota::headroom(Bound bound) const {
  if (bound == Bound::kDevice) return device_free_;
  if (bound == Bound::kLimit) return less_or_zero(limit(), reserved());
  return budget_ ? budget_->headroom() : kUnlimited;
}

Quota::Bound Quota::tightest() const {
  return std::ranges::min({Bound::kDevice, Bound::kBudget, Bound::kLimit}, {},
                          [&](Bound bound) { return headroom(bound); });
}

std::size_t Quota::capacity() const {
  const std::size_t allowed = std::min(limit(), budget_ ? budget_->limit() : kUnlimited);
  return std::min(std::max(allowed, reserved()), device_bytes_);
}

std::size_t Quota::excess() const {
  return std::max(less_or_zero(reserved(), limit()), budget_ ? budget_->excess() : 0);
}

}  // namespace streampool::engine
