#include "backends/level_zero/health.hpp"

#include <cstdio>
#include <string>
#include <thread>

namespace streampool::level_zero {
namespace {

/// A device's status takes a system call for each of its engines.
constexpr auto kQueryPeriod = std::chrono::milliseconds(100);
constexpr int kTries = 4;
constexpr auto kPauseBetweenTries = std::chrono::milliseconds(1);

}  // namespace

void Health::watch(ze_device_handle_t device) {
  const LockGuard lock(mutex_);
  devices_.insert(device);
}

void Health::check() const {
  if (has_failed_) [[unlikely]] {
    throw_driver_failure("the Level Zero context can do no more work: {}", cause_.data());
  }
}

void Health::check(ze_result_t result, const char* call) {
  if (result == ZE_RESULT_SUCCESS) return;
  if (means_loss(result)) fail(describe(result, call).c_str());
  level_zero::fail(result, call);
}

void Health::query_status() {
  check();
  const auto query = [&](const auto& get_status, auto handle) {
    const ze_result_t status = get_status.attempt(handle);
    if (means_loss(status)) check(status, get_status.name());
  };
  query(ze().get_context_status, context_);
  LockGuard lock(mutex_);
  const std::set<ze_device_handle_t> devices = devices_;
  lock.unlock();
  for (ze_device_handle_t device : devices) query(ze().get_device_status, device);
}

void Health::query_status_if_due() {
  const Clock::time_point now = Clock::now();
  if (now < next_query_.load(std::memory_order_relaxed)) return check();
  next_query_.store(now + kQueryPeriod, std::memory_order_relaxed);
  query_status();
}

void Health::fail(const char* cause) noexcept {
  const LockGuard lock(mutex_);
  if (has_failed_) return;
  std::snprintf(cause_.data(), cause_.size(), "%s", cause);
  has_failed_ = true;
}

bool Health::may_try_again(const std::exception& failure, int tries) noexcept {
  if (has_failed_) return false;
  if (tries == kTries) {
    fail(failure.what());
    return false;
  }
  std::this_thread::sleep_for(kPauseBetweenTries);
  return true;
}

bool is_lost(ze_device_handle_t device) noexcept {
  return means_loss(ze().get_device_status.attempt(device));
}

}  // namespace streampool::level_zero
