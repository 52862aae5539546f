#include "pool/pages/quota.hpp"

#include <algorithm>
#include <utility>

#include "pool/policy/tuning.hpp"

namespace streampool::engine {

Quota::Quota(MemoryProvider& memory, std::size_t limit, std::shared_ptr<Budget> budget,
             PoolGroup& siblings)
    : memory_(memory), budget_(std::move(budget)), siblings_(siblings), limit_(limit) {
  const MemoryInfo device = ask_device();
  device_bytes_ = device.total_bytes;
  device_free_ = device.free_bytes;
}

bool Quota::prepare_to_grow(std::size_t bytes) {
  for (const Bound bound : {Bound::kLimit, Bound::kBudget}) {
    if (bytes > headroom(bound)) return refuse(bound);
  }
  const std::size_t interval =
      std::max(policy::kGrowthBetweenQueries, device_free_ / policy::kQueryShare);
  if (charged_since_asking_ >= interval || bytes > device_free_) refresh();
  // The driver's figure may be too low, so it gets a try, but not the same one over and over.
  shortfall_ = less_or_zero(bytes, device_free_);
  return shortfall_ < refused_shortfall_ || refuse(Bound::kDevice);
}

void Quota::refresh() {
  device_free_ = ask_device().free_bytes;
  charged_since_asking_ = 0;
}

void Quota::note_driver_refusal() {
  refuse(Bound::kDevice);
  device_free_ = 0;
  if (shortfall_ != 0) refused_shortfall_ = shortfall_;
}

void Quota::note_growth() {
  peak_ = std::max(peak(), reserved());
  refused_shortfall_ = kUnlimited;
}

bool Quota::try_charge(std::size_t bytes) {
  if (bytes > headroom(Bound::kLimit)) return refuse(Bound::kLimit);
  if (budget_ && !budget_->try_charge(bytes)) return refuse(Bound::kBudget);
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

std::size_t Quota::headroom() const {
  return std::min({headroom(Bound::kLimit), headroom(Bound::kBudget), headroom(Bound::kDevice)});
}

std::size_t Quota::fresh_headroom() const {
  return std::min({headroom(Bound::kLimit), headroom(Bound::kBudget), ask_device().free_bytes});
}

// A refusal leaves the driver's latest figure at 0, though it may have room for less.
std::size_t Quota::headroom_at_refusal() const {
  const Bound bound = last_refuser_;
  return bound == Bound::kDevice ? ask_device().free_bytes : headroom(bound);
}

bool Quota::has_headroom_for(std::size_t bytes) const {
  return bytes <= std::min(headroom(Bound::kLimit), headroom(Bound::kBudget)) &&
         (bytes <= headroom(Bound::kDevice) || bytes <= ask_device().free_bytes);
}

std::size_t Quota::capacity() const {
  const std::size_t allowed = std::min(limit(), budget_ ? budget_->limit() : kUnlimited);
  return std::min(std::max(allowed, reserved()), device_bytes_);
}

std::size_t Quota::excess() const {
  return std::max(less_or_zero(reserved(), limit()), budget_ ? budget_->excess() : 0);
}

Trimmed Quota::trim_siblings(std::size_t bytes, const TrimPool& asker) const {
  const Bound bound = last_refuser_;
  if (bound == Bound::kBudget) return budget_->pools().trim(with_excess(bytes), &asker);
  return bound == Bound::kDevice ? siblings_.trim(bytes, &asker) : Trimmed{};
}

std::size_t Quota::missing(Bound bound, std::size_t bytes) const {
  if (bound == Bound::kDevice) return less_or_zero(bytes, ask_device().free_bytes);
  return budget_ ? less_or_zero(budget_->reserved() + bytes, budget_->limit()) : 0;
}

Trimmed Quota::make_room(Bound bound, std::size_t bytes, const TrimPool& asker) const {
  if (bound == Bound::kBudget && !budget_) return {};
  PoolGroup& pools = bound == Bound::kBudget ? budget_->pools() : siblings_;
  return pools.trim(missing(bound, bytes), &asker);
}

}  // namespace streampool::engine
